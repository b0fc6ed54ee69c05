#include "internal.h"

static int within(int c, int first, int last) { return c >= first && c <= last; }
static int is_letter(int c) { return within(c | 32, 'a', 'z'); }

DEFAULT int isalnum(int c) { return is_letter(c) || within(c, '0', '9'); }
DEFAULT int isalpha(int c) { return is_letter(c); }
DEFAULT int isascii(int c) { return within(c, 0, 127); }
DEFAULT int isblank(int c) { return c == ' ' || c == '\t'; }
DEFAULT int iscntrl(int c) { return within(c, 0, 31) || c == 127; }
DEFAULT int isdigit(int c) { return within(c, '0', '9'); }
DEFAULT int isgraph(int c) { return within(c, '!', '~'); }
DEFAULT int islower(int c) { return within(c, 'a', 'z'); }
DEFAULT int isprint(int c) { return within(c, ' ', '~'); }
DEFAULT int ispunct(int c) { return within(c, '!', '~') && !is_letter(c) && !within(c, '0', '9'); }
DEFAULT int isspace(int c) { return c == ' ' || within(c, '\t', '\r'); }
DEFAULT int isupper(int c) { return within(c, 'A', 'Z'); }
DEFAULT int isxdigit(int c) { return within(c, '0', '9') || within(c | 32, 'a', 'f'); }
DEFAULT int toascii(int c) { return c & 127; }
DEFAULT int tolower(int c) { return within(c, 'A', 'Z') ? c + 32 : c; }
DEFAULT int toupper(int c) { return within(c, 'a', 'z') ? c - 32 : c; }
