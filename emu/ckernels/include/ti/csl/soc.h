/* No peripheral is modelled, so none of their addresses is named. */
#include <ti/csl/cslr.h>
