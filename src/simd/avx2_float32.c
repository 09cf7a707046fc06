#define BITS 32
#define TABLE nade_avx2_float32
#include "avx2.h"
