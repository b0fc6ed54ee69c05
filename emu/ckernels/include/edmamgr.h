#include <ti/sdo/fc/edmamgr/edmamgr.h>
