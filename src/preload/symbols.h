/* Finding the function that a wrapper stands in front of, as dlsym(RTLD_NEXT) would.
 *
 * dlsym locks and allocates, so all wrappers' functions would have to be looked up at each
 * program's start, and older glibc keeps it in a further library. This only reads the loader's
 * tables. It is safe in a signal handler and after a vfork, and a program pays for the calls that
 * it makes. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

typedef void any_function(void);

/* The default version of `name` in the first library after this one that has it, or NULL. The
 * search ends with libc, since later ones may be unloaded meanwhile, unless it is to go
 * `beyond_libc`. */
any_function *symbol_after_us(const char *name, bool beyond_libc);

/* The same for a function that changed in `version` of glibc: the old one, if the library that
 * holds `address` does not name that version. This takes the loader's lock. */
any_function *symbol_for_caller(const char *name, const char *version, const void *address);

struct link_map;

/* The variable of this name in one library, or NULL. */
void *symbol_data_in(const struct link_map *library, const char *name);

/* Whether the program, or a library that was preloaded ahead of this one, defines one of these. */
bool any_symbol_before_us(const char *const *names, size_t count);
