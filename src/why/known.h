/* The libraries and the environment variables that are known to decide a job's speed. */
#pragma once

#include <stdbool.h>

/* The last part of its path. */
const char *library_name(const char *path);

/* "BLAS", "HDF5", "OpenMP" and so on, for a library's name or path; or NULL. */
const char *library_family(const char *path);

/* False for hither's own, and for Python's extension modules, of which a job has hundreds. */
bool library_is_worth_noting(const char *name);

/* Whether a record may hold the variable. The environment is full of secrets. */
bool setting_is_allowed(const char *name);

/* Whether it sets threads or speed itself, rather than saying where software was found. */
bool setting_tunes(const char *name);
