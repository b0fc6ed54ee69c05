/* The cores, the barrier, blocking DMA and the map of L2. The EMU_ macros come from the chip's file. */
#ifndef EMU_UTILS_H
#define EMU_UTILS_H
#include <c6x.h>
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ti/csl/csl_cacheAux.h>
#include <ti/sdo/fc/edmamgr/edmamgr.h>

#define L2GADDBASE EMU_L2_BASE
#define L2GADDOFFSET EMU_L2_STRIDE
enum { l2_space_size = EMU_L2_FREE_BYTES, l2_block_padding = 64 };

int get_core_id(void);
int GetCoreNum(int mask);
int GetLogicCoreId(int mask, int core);
uint32_t get_l2_addr(int core);
void C6678E_SyncN(int cores, int rank);
void dma_trans(void *source, void *target, int bytes);

#endif
