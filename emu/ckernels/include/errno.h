#ifndef EMU_ERRNO_H
#define EMU_ERRNO_H

extern int emu_errno;
#define errno emu_errno
#define ENOENT 2
#define EIO 5
#define ENOMEM 12
#define EACCES 13
#define EINVAL 22
#define EDOM 33
#define ERANGE 34

#endif
