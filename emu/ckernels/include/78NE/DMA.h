#include <78NE/utils.h>
#include <ti/csl/tistdtypes.h>
