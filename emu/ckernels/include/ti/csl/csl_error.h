#include <ti/csl/csl.h>
