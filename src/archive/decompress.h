#pragma once

#include <sys/types.h>

/* The bytes of a file that is plain, gzip or zstd. libarchive's tar reader is not given the job: it
 * ignores gzip's checksum, and may stop before zstd's. */

/* Returns the length of the next piece, which lasts until the next call; 0 at the end, or an
 * error. */
typedef ssize_t piece_source(void *context, const void **data);

struct decompressor;

/* NULL if memory runs out. libarchive must have been loaded. */
struct decompressor *decompressor_new(piece_source *source, void *context);

/* As a piece_source. The errors are the source's, -ENOMEM and those of libarchive.h. */
ssize_t decompressor_next(struct decompressor *decompressor, const void **data);

/* Reads on to the end, where the checksum is. Returns 0 or an error. */
int decompressor_finish(struct decompressor *decompressor);

/* What was wrong with the compressed data, or NULL. */
const char *decompressor_detail(const struct decompressor *decompressor);

void decompressor_free(struct decompressor *decompressor);
