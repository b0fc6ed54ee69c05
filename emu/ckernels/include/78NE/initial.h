#ifndef EMU_INITIAL_H
#define EMU_INITIAL_H
#include <78NE/utils.h>
#include <ti/csl/tistdtypes.h>

void PSC_Open_Clk(const char *module, int on);

#endif
