/* DMA that overlaps compute. The side that is called 2D has a pitch: the bytes from one line's start to the next. */
#ifndef EMU_EDMAMGR_H
#define EMU_EDMAMGR_H
#include <stdint.h>

#define EdmaMgr_SUCCESS 0
typedef void *EdmaMgr_Handle;

EdmaMgr_Handle EdmaMgr_alloc(int32_t most_linked);
int32_t EdmaMgr_free(EdmaMgr_Handle handle);
int32_t EdmaMgr_copy1D1D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes);
int32_t EdmaMgr_copy1D2D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                         int32_t pitch);
int32_t EdmaMgr_copy2D1D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                         int32_t pitch);
int32_t EdmaMgr_copy2D2D(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                         int32_t pitch);
int32_t EdmaMgr_copy2D2DSep(EdmaMgr_Handle handle, void *source, void *target, int32_t bytes, int32_t lines,
                            int32_t source_pitch, int32_t target_pitch);
void EdmaMgr_wait(EdmaMgr_Handle handle);

#endif
