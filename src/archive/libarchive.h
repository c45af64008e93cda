/* libarchive, which is loaded when it is first needed, and the errors of this directory. If it were
 * linked in, it and the XML and Unicode libraries that it needs would add 4 ms to every start of
 * hither. */
#pragma once

#include <archive.h>
#include <archive_entry.h>
#include <stdbool.h>

/* clang-format off */
#define LIBARCHIVE_CALLS(X)                                                                        \
    X(error_string) X(filter_bytes) X(format)                                                      \
    X(entry_new) X(entry_free) X(entry_set_mode) X(entry_set_size) X(entry_set_mtime)              \
    X(entry_copy_pathname) X(entry_copy_symlink) X(entry_pathname) X(entry_symlink)                \
    X(entry_hardlink) X(entry_mode) X(entry_size) X(entry_mtime) X(entry_mtime_nsec)               \
    X(write_new) X(write_free) X(write_set_format_zip) X(write_set_options)                        \
    X(write_set_bytes_per_block) X(write_set_bytes_in_last_block) X(write_open) X(write_header)    \
    X(write_data) X(write_close)                                                                   \
    X(read_new) X(read_free) X(read_support_format_zip_seekable) X(read_support_format_tar)        \
    X(read_support_format_raw) X(read_support_filter_zstd) X(read_set_seek_callback)               \
    X(read_open) X(read_next_header) X(read_data_block) X(read_header_position)
/* clang-format on */

/* la.NAME points to archive_NAME. The main thread fills it in, and only that thread calls it. */
#define LIBARCHIVE_FIELD(name) __typeof__ (&archive_##name)(name);
extern struct libarchive {
    LIBARCHIVE_CALLS(LIBARCHIVE_FIELD)
} la;
#undef LIBARCHIVE_FIELD

/* Errors that no errno describes. Any function in this directory may return one in place of an
 * errno. */
enum {
    ARCHIVES_NO_LIBRARY = -1301,
    ARCHIVES_CHANGED = -1302,
    ARCHIVES_SPECIAL = -1303,
    ARCHIVES_MISMATCH = -1304,
    ARCHIVES_DAMAGED = -1305,
    ARCHIVES_OUTSIDE = -1306,
    ARCHIVES_TOO_LARGE = -1307,
    ARCHIVES_NO_ZSTD = -1308,
};

/* Fills in `la`. Returns 0 or ARCHIVES_NO_LIBRARY. */
int libarchive_load(void);

/* Switches the calling thread's locale, from which libarchive takes the encoding of names. */
void libarchive_use_utf8(bool utf8);

/* The words for one of the errors above, or for a negative errno. */
const char *archives_error_text(int error);
