/* conda-forge's PostgreSQL was configured against an old glibc, and asks for this header. */
#if __has_include_next(<xlocale.h>)
#include_next <xlocale.h>
#else
#include <locale.h>
#endif
