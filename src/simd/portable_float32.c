#define BITS 32
#define TABLE nade_portable_float32
#include "portable.h"
