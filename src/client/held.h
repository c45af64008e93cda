/* Private copies of the records of files whose copy this process holds.
 *
 * A descriptor, a map or a transaction may outlive its record, which the shared index can forget at
 * any time. It must still find its way back to the original then, so the record and the path are
 * kept here, under a number that the holder chooses.
 *
 * The holder stores an entry before it publishes the state that makes others read it. A thread that
 * reads an entry while another reuses it may get a mixture, and must notice by that state. Stores
 * have release order, and loads acquire order. */
#pragma once

#include "shm/files.h"

enum { HELD_MAX = 1 << 16, HELD_CHUNK = 256 };
enum { HELD_WORDS = (sizeof(struct file) + SHORT_PATH_MAX + 127) / 128 * 16 };

/* It starts as all zeros. Chunks after the first are mapped when they are first needed. */
struct held_files {
    _Atomic uint64_t *_Atomic chunks[HELD_MAX / HELD_CHUNK];
    _Atomic uint64_t first[HELD_CHUNK * HELD_WORDS];
};

/* Makes sure that there is room for an entry of this number. With `may_map` false, that must be so
 * already. */
bool held_reserve(struct held_files *held, uint32_t number, bool may_map);

/* Stores a file whose copy is whole. False if there is no room, or its record is forgotten. */
bool held_store(struct held_files *held, uint32_t number, const struct file *file);

/* Copies an entry to a number for which there is room. */
void held_copy(struct held_files *from, uint32_t from_number, struct held_files *to,
               uint32_t to_number);

/* These read an entry that has been stored, and return `out`. */
struct file *held_file(struct held_files *held, uint32_t number, struct file *out);
char *held_path(struct held_files *held, uint32_t number, char out[static SHORT_PATH_MAX]);
