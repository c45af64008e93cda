/* Records on disk, as JSON with a format version. */
#pragma once

#include "why/record.h"

#include <limits.h>

enum { RECORD_VERSION = 1, RECORD_MAX_SIZE = 16 * 1024 * 1024 };

/* Why a file was refused. These are returned like negative errnos, and lie outside their range, so
 * that no error of a file system is mistaken for one. */
enum {
    RECORD_FOREIGN = -1101, /* it is no record at all */
    RECORD_CUT_OFF = -1102,
    RECORD_DAMAGED = -1103,
    RECORD_TOO_LARGE = -1104,
    RECORD_TOO_NEW = -1105,
};

/* Replaces `path` with a private file, whole or not at all. Returns 0 or a negative errno. */
int record_save(const struct record *record, const char *path);

/* Overwrites a file that exists. That does not change its directory, which the job may be
 * archiving. Returns 0 or a negative errno. */
int record_save_draft(const struct record *record, const char *path);

/* These read a record from a file or from memory, and return 0, a negative errno or one of the
 * codes above. In a record that they accept, every number is finite and not negative, and every
 * count fits its array. */
int record_load(const char *path, struct record *out);
int record_parse(const char *text, size_t size, struct record *out);

/* Whether the file starts as records do, of any version and in any state. */
bool record_is_at(const char *path);

/* Turns the argument of --record into a file name. In a directory, which is made if `target` ends
 * in a slash, it creates a file with a unique name. `*is_new` says that the file was not there
 * before. Returns 0, a negative errno, or RECORD_FOREIGN if the file holds something that must not
 * be lost. */
int record_choose_file(const char *target, char file[static PATH_MAX], bool *is_new);

/* Words for the user about any of those errors. */
const char *record_error_text(int error);
