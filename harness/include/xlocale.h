/* For server headers configured against an old C library: glibc 2.26 merged this into locale.h. */
#include <locale.h>
