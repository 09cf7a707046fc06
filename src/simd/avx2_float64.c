#define BITS 64
#define TABLE nade_avx2_float64
#include "avx2.h"
