/* Reads a stream that is plain, gzip or zstd. This is not left to libarchive's tar reader, which
 * ignores gzip's checksum, and may stop before zstd's. */
#pragma once

#include <sys/types.h>

/* Gives the next piece, which lasts until the next call. Returns its length, 0 at the end, or an
 * error. */
typedef ssize_t piece_source(void *context, const void **data);

struct decompressor;

/* Allocates one, which finds the format by its first piece. libarchive must have been loaded. */
struct decompressor *decompressor_new(piece_source *source, void *context);

/* The piece_source of the decompressed bytes. */
ssize_t decompressor_next(struct decompressor *decompressor, const void **data);

/* Reads on to the end, where the checksum is. */
int decompressor_finish(struct decompressor *decompressor);

/* What was wrong with the compressed data, or NULL. */
const char *decompressor_detail(const struct decompressor *decompressor);

/* Accepts NULL. */
void decompressor_free(struct decompressor *decompressor);
