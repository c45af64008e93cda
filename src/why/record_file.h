/* Records on disk, as JSON with a format version. */
#pragma once

#include "why/record.h"

enum { RECORD_VERSION = 1, RECORD_MAX_SIZE = 16 * 1024 * 1024 };

/* Why a file was refused, beyond what an errno says. */
enum {
    RECORD_FOREIGN = -1101,
    RECORD_CUT_OFF = -1102,
    RECORD_DAMAGED = -1103,
    RECORD_TOO_LARGE = -1104,
    RECORD_TOO_NEW = -1105,
};

/* Replaces `path` with a private file, whole or not at all. Returns 0 or a negative errno. */
int record_save(const struct record *record, const char *path);

/* The same in place, in a file that exists. That leaves its directory as it was, which the job may
 * be archiving. */
int record_save_draft(const struct record *record, const char *path);

/* These return 0, a negative errno or one of the above. In a record that they accept, every number
 * is finite and not negative, and every count fits its array. */
int record_load(const char *path, struct record *out);
int record_parse(const char *text, size_t size, struct record *out);

/* Whether the file starts as records do, of any version and in any state. */
bool record_is_at(const char *path);

const char *record_error_text(int error);
