#define BITS 32
#define TABLE nade_neon_float32
#include "neon.h"
