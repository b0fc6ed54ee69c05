#include <ti/csl/csl_cacheAux.h>
