/* The vendor's DMA driver. A channel is set up to copy `frames` of `bytes` each, started, and waited for. */
#ifndef EMU_DMA_H
#define EMU_DMA_H
#include <78NE/initial.h>

void DMA_ParaConfig(unsigned unit, unsigned channel, unsigned queue, unsigned source, unsigned bytes, unsigned frames,
                    unsigned target, unsigned interrupts);
void DMA_Start(unsigned unit, unsigned channel);
int DMA_TransState(unsigned unit, unsigned channel);

#endif
