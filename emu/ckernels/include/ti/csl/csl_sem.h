#include <ti/csl/csl_semAux.h>
