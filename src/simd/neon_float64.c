#define BITS 64
#define TABLE nade_neon_float64
#include "neon.h"
