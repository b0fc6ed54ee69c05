#include <ti/csl/csl_bootcfgAux.h>
