#include "cuda.h"

CUtensorMap map;
