#include "archive/decompress.h"

#include "archive/libarchive.h"
#include "sys/numbers.h"

#include <errno.h>
#include <stdlib.h>
#include <string.h>

#define ZLIB_CONST
#include <zlib.h>

enum { GZIP_ONLY = 16, GZIP_FIRST_BYTE = 0x1f, INFLATED_PIECE = 256 * KIB };

struct decompressor {
    piece_source *source;
    void *context;
    ssize_t (*next)(struct decompressor *decompressor, const void **data);
    const void *first; /* the piece that showed the format, until it has been used */
    ssize_t first_size;
    int error;
    const char *detail;

    struct archive *zstd;
    z_stream gzip;
    bool is_between_streams;
    unsigned char inflated[INFLATED_PIECE];
};

static ssize_t next_plain(struct decompressor *decompressor, const void **data)
{
    ssize_t size = decompressor->first_size;
    *data = decompressor->first;
    decompressor->first_size = 0;
    return size ? size : decompressor->source(decompressor->context, data);
}

/* A file may hold many gzip streams, as bgzip writes them, and padding after the last. */
static ssize_t next_of_gzip(struct decompressor *decompressor, const void **data)
{
    z_stream *gzip = &decompressor->gzip;
    *data = gzip->next_out = decompressor->inflated;
    gzip->avail_out = INFLATED_PIECE;
    while (gzip->avail_out == INFLATED_PIECE) {
        if (!gzip->avail_in) {
            const void *piece;
            ssize_t got = next_plain(decompressor, &piece);
            if (got < 0)
                return got;
            gzip->next_in = piece;
            gzip->avail_in = (uInt)got;
        }
        if (decompressor->is_between_streams) {
            if (!gzip->avail_in || *gzip->next_in != GZIP_FIRST_BYTE)
                return 0;
            (void)inflateReset(gzip);
        }
        int status = inflate(gzip, Z_NO_FLUSH);
        decompressor->is_between_streams = status == Z_STREAM_END;
        if (status != Z_OK && status != Z_STREAM_END) {
            decompressor->detail = status == Z_BUF_ERROR ? "it is cut off" : gzip->msg;
            return status == Z_MEM_ERROR ? -ENOMEM : ARCHIVES_DAMAGED;
        }
    }
    return (ssize_t)(INFLATED_PIECE - gzip->avail_out);
}

static la_ssize_t feed_zstd(struct archive *zstd, void *context, const void **data)
{
    struct decompressor *decompressor = context;
    (void)zstd;
    ssize_t got = next_plain(decompressor, data);
    if (got < 0)
        decompressor->error = (int)got;
    return got < 0 ? ARCHIVE_FATAL : got;
}

static int failure_of_zstd(struct decompressor *decompressor)
{
    decompressor->detail = la.error_string(decompressor->zstd);
    return decompressor->error ? decompressor->error : ARCHIVES_DAMAGED;
}

static ssize_t next_of_zstd(struct decompressor *decompressor, const void **data)
{
    size_t size = 0;
    la_int64_t offset;
    int status = la.read_data_block(decompressor->zstd, data, &size, &offset);
    return status == ARCHIVE_OK    ? (ssize_t)size
           : status == ARCHIVE_EOF ? 0
                                   : failure_of_zstd(decompressor);
}

static int open_zstd(struct decompressor *decompressor)
{
    struct archive_entry *entry;
    struct archive *zstd = decompressor->zstd = la.read_new();
    if (!zstd || la.read_support_format_raw(zstd) != ARCHIVE_OK)
        return -ENOMEM;
    /* A libarchive without zstd warns here, and would then start a program from the PATH. */
    if (la.read_support_filter_zstd(zstd) != ARCHIVE_OK)
        return ARCHIVES_NO_ZSTD;
    return la.read_open(zstd, decompressor, NULL, feed_zstd, NULL) == ARCHIVE_OK &&
                   la.read_next_header(zstd, &entry) == ARCHIVE_OK
               ? 0
               : failure_of_zstd(decompressor);
}

/* The second magic number is that of a skippable frame, with which pzstd starts. */
static bool is_zstd(const unsigned char start[static 4])
{
    return memcmp(start, "\x28\xb5\x2f\xfd", 4) == 0 ||
           ((start[0] & 0xf0U) == 0x50 && memcmp(start + 1, "\x2a\x4d\x18", 3) == 0);
}

static int choose_format(struct decompressor *decompressor)
{
    ssize_t got = decompressor->source(decompressor->context, &decompressor->first);
    decompressor->first_size = got;
    decompressor->next = next_plain;
    if (got < 4)
        return got < 0 ? (int)got : 0;
    if (memcmp(decompressor->first, "\x1f\x8b\x08", 3) == 0) {
        decompressor->next = next_of_gzip;
        return inflateInit2(&decompressor->gzip, GZIP_ONLY + MAX_WBITS) == Z_OK ? 0 : -ENOMEM;
    }
    if (!is_zstd(decompressor->first))
        return 0;
    decompressor->next = next_of_zstd;
    return open_zstd(decompressor);
}

struct decompressor *decompressor_new(piece_source *source, void *context)
{
    struct decompressor *decompressor = calloc(1, sizeof *decompressor);
    if (decompressor) {
        decompressor->source = source;
        decompressor->context = context;
    }
    return decompressor;
}

ssize_t decompressor_next(struct decompressor *decompressor, const void **data)
{
    if (!decompressor->next)
        decompressor->error = choose_format(decompressor);
    ssize_t got =
        decompressor->error ? decompressor->error : decompressor->next(decompressor, data);
    if (got < 0)
        decompressor->error = (int)got;
    return got;
}

int decompressor_finish(struct decompressor *decompressor)
{
    const void *data;
    while (decompressor->next != next_plain && decompressor_next(decompressor, &data) > 0)
        continue;
    return decompressor->error;
}

const char *decompressor_detail(const struct decompressor *decompressor)
{
    return decompressor ? decompressor->detail : NULL;
}

void decompressor_free(struct decompressor *decompressor)
{
    if (!decompressor)
        return;
    if (decompressor->zstd)
        (void)la.read_free(decompressor->zstd);
    if (decompressor->next == next_of_gzip)
        (void)inflateEnd(&decompressor->gzip);
    free(decompressor);
}
