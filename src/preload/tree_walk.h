/* nftw and ftw, built on the wrappers so that their listings and attributes can come from the
 * cache. They visit the same entries in the same order as glibc's do. */
#pragma once

#include <ftw.h>
#include <stdbool.h>

/* The flags that it knows. */
enum { TREE_WALK_FLAGS = FTW_PHYS | FTW_MOUNT | FTW_DEPTH | FTW_ACTIONRETVAL };

typedef int tree_visitor(const char *, const struct stat *, int, struct FTW *);

/* As nftw. With `is_ftw`, a link that leads nowhere is reported as ftw does it. */
int walk_tree(const char *top, tree_visitor *visitor, int most_open, int flags, bool is_ftw);
