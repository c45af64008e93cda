/* Where the loading of a shared library is decided.
 *
 * The loader's calls pass no wrapper, so these functions are called by the auditor (audit/), which
 * the loader consults about each path that it tries. As with a map, the library is either a whole
 * copy or the original. */
#pragma once

#include "client/validate.h"

enum candidate_kind {
    CANDIDATE_OTHER,   /* the loader will have to find out for itself */
    CANDIDATE_MISSING, /* it does not exist */
    CANDIDATE_FILE,    /* a regular file, which is to be loaded as it is */
    CANDIDATE_REMOTE,  /* one whose copy may be loaded in its place */
};

/* A path that the loader is about to try. */
struct candidate {
    const char *path;
    enum candidate_kind kind;
    /* If a listing has shown it to be missing, so is every path that starts with this many of its
     * bytes, the NUL counted. Otherwise it is 0. */
    size_t missing_start;
    struct attrs attrs; /* of a file */
    handle_t name;
    bool is_validated; /* `file` is its record */
    struct file file;
    char real_path[SHORT_PATH_MAX]; /* load_open_copy sets it */
};

/* Finds out what `path` names. That takes at most one request. */
void load_examine(const char *path, struct candidate *out);

/* Waits, as a map does, for the copy of a CANDIDATE_REMOTE. Returns an O_PATH descriptor on it, or
 * a negative errno. */
int load_open_copy(struct candidate *candidate);

/* Reports that a CANDIDATE_REMOTE is loaded from its copy, or else has the helper read it ahead. */
void load_report(const struct candidate *candidate, bool is_from_copy);

/* The auditor has its own instance of client/, for the libraries that a program starts with. Once
 * the preloaded library has started, it calls that one's through this table. */
struct load_calls {
    __typeof__(load_examine) *examine;
    __typeof__(load_open_copy) *open_copy;
    __typeof__(load_report) *report;
};

extern const struct load_calls load_calls;

/* Has the helper read ahead code that stays on the storage. If the path is not known to be remote,
 * this does nothing. */
void load_read_ahead(const char *path);

/* The same for the program of this process. */
void load_read_program_ahead(void);
