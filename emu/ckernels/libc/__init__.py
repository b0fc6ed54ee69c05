"""The C library that a program is linked with. Each C file here is compiled only for a program that needs it."""
