#define BITS 64
#define TABLE nade_avx512_float64
#include "avx512.h"
