/* With this, a program hides the loader's own table for debuggers. */
#include <link.h>

struct r_debug _r_debug;
