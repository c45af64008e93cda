#include "archive/members.h"

#include "sys/numbers.h"
#include "util/files.h"

#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <unistd.h>

/* Offsets and values in a zip's local header. */
enum { FLAGS_AT = 6, METHOD_AT = 8, NAME_LENGTH_AT = 26, EXTRA_LENGTH_AT = 28, NAME_AT = 30 };
enum { UTF8_FLAG = 0x800, METHOD_STORED = 0 };

/* Room for a name, the extra fields and a link's target. */
enum { REACH = 3 * PATH_MAX };

static size_t number_at(const unsigned char *bytes)
{
    return bytes[0] | (size_t)bytes[1] << 8U;
}

static void copy_name(const unsigned char *name, size_t length, char out[static PATH_MAX])
{
    if (length < PATH_MAX)
        *(char *)mempcpy(out, name, length) = '\0';
}

/* A path with backslashes and no slash is taken to be from Windows, as libarchive does too. */
static void turn_backslashes(char *path)
{
    for (char *at = strchr(path, '/') ? NULL : path; at && (at = strchr(at, '\\'));)
        *at = '/';
}

/* Each is empty if it is not marked as UTF-8, or was not found. */
struct zip_names {
    char path[PATH_MAX], target[PATH_MAX];
};

/* Reads a zip member's names as they are stored. libarchive gives those that are marked as UTF-8 in
 * composed form (NFC), which on Linux is another name, and may be that of another member. `end` is
 * the offset after the member's local header, or for a link after its target. */
static int zip_names_before(int fd, uint64_t end, bool is_link, struct zip_names *out)
{
    unsigned char bytes[REACH];
    *out->path = *out->target = '\0';
    size_t size = min_u64(end, REACH);
    if (lseek(fd, (off_t)(end - size), SEEK_SET) < 0)
        return -errno;
    ssize_t got = read_fully(fd, bytes, size);
    if (got < 0)
        return (int)got;
    for (size_t back = NAME_AT; (size_t)got == size && back <= size; back++) {
        const unsigned char *header = bytes + size - back;
        size_t length = number_at(header + NAME_LENGTH_AT);
        size_t whole = NAME_AT + length + number_at(header + EXTRA_LENGTH_AT);
        if (memcmp(header, "PK\3\4", 4) != 0 || (is_link ? whole > back : whole != back))
            continue;
        if (!(number_at(header + FLAGS_AT) & UTF8_FLAG))
            break;
        copy_name(header + NAME_AT, length, out->path);
        turn_backslashes(out->path);
        if (number_at(header + METHOD_AT) == METHOD_STORED)
            copy_name(header + whole, back - whole, out->target);
        break;
    }
    return 0;
}

enum { TAR_BLOCK = 512 };

size_t archive_ending(const char *path)
{
    static const char *const endings[] = {".zip", ".tar", ".tar.gz", ".tgz", ".tar.zst", ".tzst"};
    for (size_t i = 0, length = strlen(path); i < sizeof endings / sizeof *endings; i++) {
        size_t tail = strlen(endings[i]);
        if (length > tail && strcasecmp(path + length - tail, endings[i]) == 0)
            return tail;
    }
    return 0;
}

static ssize_t read_file(void *context, const void **data)
{
    struct members *members = context;
    if (!members->reader)
        members->reader = reader_start(members->file, 1, members->offset);
    ssize_t got = members->reader ? reader_next(members->reader, data) : -ENOMEM;
    if (got >= 0) {
        members->offset += (uint64_t)got;
        members->read += (uint64_t)got;
        got = members->progress(members->context, members->read) ? got : -EINTR;
    }
    return got;
}

static la_ssize_t read_piece(struct archive *archive, void *context, const void **data)
{
    struct members *members = context;
    (void)archive;
    ssize_t got = members->decompressor ? decompressor_next(members->decompressor, data)
                                        : read_file(members, data);
    if (got < 0)
        members->error = (int)got;
    return got < 0 ? ARCHIVE_FATAL : got;
}

static la_int64_t seek(struct archive *archive, void *context, la_int64_t offset, int whence)
{
    struct members *members = context;
    (void)archive;
    offset += (la_int64_t)(whence == SEEK_END   ? members->file->size
                           : whence == SEEK_CUR ? members->offset
                                                : 0);
    if (offset < 0)
        return ARCHIVE_FATAL;
    if ((uint64_t)offset != members->offset) {
        reader_stop(members->reader);
        members->reader = NULL;
        members->offset = (uint64_t)offset;
    }
    return offset;
}

static int failure_of(const struct members *members)
{
    return members->error ? members->error : ARCHIVES_DAMAGED;
}

int members_open(struct members *members)
{
    members->zip = -1;
    int error = libarchive_load();
    if (error)
        return error;
    struct archive *archive = members->archive = la.read_new();
    if (!archive)
        return -ENOMEM;
    if (strcasecmp(strrchr(members->file->path, '.'), ".zip") == 0) {
        if ((members->zip = open(found_real(members->file), O_RDONLY | O_CLOEXEC)) < 0)
            return -errno;
        libarchive_use_utf8(true);
        (void)la.read_support_format_zip_seekable(archive);
        (void)la.read_set_seek_callback(archive, seek);
    } else {
        /* In the C locale, libarchive warns of a tar's UTF-8 names and leaves them as they are. */
        if (!(members->decompressor = decompressor_new(read_file, members)))
            return -ENOMEM;
        (void)la.read_support_format_tar(archive);
    }
    return la.read_open(archive, members, NULL, read_piece, NULL) == ARCHIVE_OK
               ? 0
               : failure_of(members);
}

/* libarchive takes a tar that is cut off between two members for a whole one. */
static bool lacks_end(const struct members *members)
{
    struct archive *archive = members->archive;
    return (la.format(archive) & ARCHIVE_FORMAT_BASE_MASK) == ARCHIVE_FORMAT_TAR &&
           la.filter_bytes(archive, 0) < la.read_header_position(archive) + TAR_BLOCK;
}

static bool is_ascii(const char *text)
{
    while (*text && (unsigned char)*text < 0x80)
        text++;
    return !*text;
}

static int restore_zip_names(const struct members *members, struct archive_entry *entry)
{
    struct zip_names stored;
    const char *path = la.entry_pathname(entry);
    bool is_link = S_ISLNK(la.entry_mode(entry));
    if (members->zip < 0 || (path && is_ascii(path) && !is_link))
        return 0;
    int error = zip_names_before(members->zip, (uint64_t)la.filter_bytes(members->archive, 0),
                                 is_link, &stored);
    if (*stored.path)
        la.entry_copy_pathname(entry, stored.path);
    if (*stored.target)
        la.entry_copy_symlink(entry, stored.target);
    return error;
}

int members_next(struct members *members, struct archive_entry **entry)
{
    int status = la.read_next_header(members->archive, entry);
    if (status == ARCHIVE_EOF && !members->error && !lacks_end(members)) {
        *entry = NULL;
        return members->decompressor ? decompressor_finish(members->decompressor) : 0;
    }
    /* A warning is about a name's encoding. */
    if (status != ARCHIVE_OK && status != ARCHIVE_WARN)
        return failure_of(members);
    int error = restore_zip_names(members, *entry);
    return error || la.entry_pathname(*entry) ? error : failure_of(members);
}

int members_read(struct members *members, const void **data, size_t *size, uint64_t *offset)
{
    la_int64_t at = 0;
    int status;
    do
        status = la.read_data_block(members->archive, data, size, &at);
    while (status == ARCHIVE_OK && !*size);
    *offset = (uint64_t)at;
    if (status == ARCHIVE_EOF)
        *data = NULL;
    return (status == ARCHIVE_OK || status == ARCHIVE_EOF) && at >= 0 ? 0 : failure_of(members);
}

const char *members_detail(const struct members *members)
{
    const char *detail = decompressor_detail(members->decompressor);
    return detail || !members->archive ? detail : la.error_string(members->archive);
}

void members_close(struct members *members)
{
    if (members->archive) {
        (void)la.read_free(members->archive);
        close_open(&members->zip);
    }
    decompressor_free(members->decompressor);
    reader_stop(members->reader);
    libarchive_use_utf8(false);
    members->archive = NULL;
    members->reader = NULL;
    members->decompressor = NULL;
}
