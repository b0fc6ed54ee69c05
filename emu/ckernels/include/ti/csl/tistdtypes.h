/* The names that TI's libraries give to C's types. */
#ifndef _TI_STD_TYPES
#define _TI_STD_TYPES
#include <c6x.h>

#ifndef TRUE
#define TRUE 1
#define FALSE 0
#endif

typedef int Int;
typedef unsigned Uns;
typedef char Char;
typedef char *String;
typedef void *Ptr;
typedef unsigned short Bool;

#endif
