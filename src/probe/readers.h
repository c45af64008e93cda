/* Reading files past the page cache: at random and in a row, alone and in parallel. */
#pragma once

#include "probe/find_files.h"

enum { MOST_STREAMS = 32, MOST_RANDOM_READERS = 128 };

/* Some open files, as one run of blocks. */
struct corpus {
    struct trial *trial;
    struct corpus_file {
        int fd;
        bool direct;
        uint64_t blocks;
    } files[FILE_SEARCH_LARGE];
    size_t count;
    uint64_t blocks;
    int backing; /* the file behind a loop device, which has a cache of its own; or -1 */
    _Atomic uint64_t turn;
    _Atomic int error;
    uint64_t stride;
};

/* False if no file could be opened. */
bool corpus_open(struct trial *trial, const struct file_search *file_search, const char *backing,
                 struct corpus *out);
void corpus_close(struct corpus *corpus);

bool corpus_can_stream(const struct corpus *corpus);

/* Sets the latency and the rate of one reader. */
void measure_random_reads(struct corpus *corpus, double seconds);

/* The reads a second of so many readers, of blocks at random or of chunks in a row; or NAN. */
double measure_readers(struct corpus *corpus, bool streams, unsigned readers, double seconds);

/* Doubles the readers until that stops helping, and sets the peak and how many reach it. */
void measure_scaling(struct corpus *corpus, bool streams, double seconds);

/* Sets how many small files one thread opens, reads and closes in a second. */
void measure_small_files(struct trial *trial, const struct string_list *files, double seconds);

/* Opens to read, without touching the access time, and past the cache if `*direct` stays true. */
int open_to_read(const char *path, bool *direct);
