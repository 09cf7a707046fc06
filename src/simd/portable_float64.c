#define BITS 64
#define TABLE nade_portable_float64
#include "portable.h"
