#include <ti/csl/csl_xmcAux.h>
