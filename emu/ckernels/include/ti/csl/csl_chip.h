#include <ti/csl/csl_chipAux.h>
