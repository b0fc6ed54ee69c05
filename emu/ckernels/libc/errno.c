#include "internal.h"

DEFAULT int emu_errno;
