/* What is known about each type of file system. */
#pragma once

#include "node/mounts.h"

/* Sets `kind` and `traits` from `type` and `source`. */
void fstype_classify(struct mount *mount);

/* What people call the file system, such as "NFS"; or else its type. */
const char *fstype_name(const struct mount *mount);

/* Whether the type counts as remote only because it may lie on anything. */
bool fstype_is_opaque(const struct mount *mount);

/* Whether the mount gives the name or address of its server, which it then copies. */
bool fstype_server(const struct mount *mount, char *out, size_t size);
