/* Keeps the meter's table of files (struct meter_files). All functions need the meter, leave
 * `errno` alone, and do nothing with the file number 0. */
#pragma once

#include "shm/meter.h"
#include "sys/attrs.h"

/* Counts an open of `path`, which may be NULL, and returns the file's number. Finding that takes a
 * system call, so it returns 0 for a quick open of a path that was not opened lately. */
uint32_t file_opened(int fd, const char *path, bool was_slow);

/* Counts the open of a file that has turned out to be slow only since, and returns its number. */
uint32_t file_add(int fd, const struct attrs *attrs);

/* The number of a file that is in the table, or 0. */
uint32_t file_find(struct inode_id id);

void file_set_flags(uint32_t file, unsigned flags);
void file_add_read(uint32_t file, uint64_t bytes);
void file_add_wait(uint32_t file, enum activity kind, usec_t time);

/* Whether the job has already read as much of the file as it holds, or listed the directory. */
bool file_is_read_again(uint32_t file);

/* Shows the sampler that this thread has the file open, or with 0 that it has none. Returns the
 * number to give to file_release, which is above 0. */
uint32_t file_hold(uint32_t file);
void file_release(uint32_t holding, uint32_t file);

/* The job has made a directory at `path`. */
void file_note_made_dir(const char *path);
