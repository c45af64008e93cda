/* The loader's records of the process's objects, and making a copy pass for its original in them.
 *
 * The loader knows an object by three things: its name, which dladdr and dl_iterate_phdr give; its
 * origin, for $ORIGIN and dlinfo; and its device and inode, by which it avoids loading it twice.
 * The last two are private to glibc, so their places in a link_map are found by looking for the
 * values that they must have in a known object. If that fails, no copy is loaded. */
#pragma once

#include "client/loaded.h"

#include <link.h>

/* Whether this word can be read, which is found without a fault. */
bool is_readable(const void *address);

/* Finds the private fields, in an object that was loaded by an absolute path. Returns whether they
 * are known. The functions below need that. */
bool objects_learn(const struct link_map *known);

/* The device and inode by which the loader knows the object. */
struct inode_id *object_id(struct link_map *object);

/* The object of this identity in the list that starts with `first`, or NULL. */
struct link_map *object_with_id(struct link_map *first, struct inode_id id);

/* Overwrites the object's name and origin, neither of which may grow. */
void object_rename(struct link_map *object, const char *name, const char *origin);
