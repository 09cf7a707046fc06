#define BITS 32
#define TABLE nade_avx512_float32
#include "avx512.h"
