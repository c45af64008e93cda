#include "client/held.h"

#include "sys/raw.h"

#include <string.h>
#include <sys/mman.h>

/* A chunk holds the first LINE words of each of its entries, then the next, and so on. So the room
 * for long paths takes no memory until one is stored. */
enum { LINE = 16, FILE_WORDS = sizeof(struct file) / sizeof(uint64_t) };

static _Atomic uint64_t *chunk_of(struct held_files *held, uint32_t number)
{
    return number < HELD_CHUNK ? held->first : held->chunks[number / HELD_CHUNK];
}

/* The first word of an entry. */
static _Atomic uint64_t *start_of(struct held_files *held, uint32_t number)
{
    return chunk_of(held, number) + number % HELD_CHUNK * LINE;
}

static _Atomic uint64_t *word_at(_Atomic uint64_t *start, size_t word)
{
    return start + word / LINE * HELD_CHUNK * LINE + word % LINE;
}

static void put(_Atomic uint64_t *start, size_t word, const void *from)
{
    uint64_t value;
    memcpy(&value, from, sizeof value);
    atomic_store_explicit(word_at(start, word), value, memory_order_release);
}

static void get(_Atomic uint64_t *start, size_t word, void *to)
{
    uint64_t value = atomic_load_explicit(word_at(start, word), memory_order_acquire);
    memcpy(to, &value, sizeof value);
}

bool held_reserve(struct held_files *held, uint32_t number, bool may_map)
{
    if (number >= HELD_MAX || chunk_of(held, number) || !may_map)
        return number < HELD_MAX && chunk_of(held, number);
    long address = SYS(SYS_mmap, NULL, sizeof held->first, PROT_READ | PROT_WRITE,
                       MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    _Atomic uint64_t *none = NULL;
    if (address < 0)
        return false;
    if (!atomic_compare_exchange_strong(&held->chunks[number / HELD_CHUNK], &none,
                                        (_Atomic uint64_t *)address))
        (void)SYS(SYS_munmap, address, sizeof held->first);
    return true;
}

/* The path is stored in whole words, with zeros after its end. */
static void store(_Atomic uint64_t *start, const struct file *file,
                  char path[static SHORT_PATH_MAX])
{
    size_t length = strlen(path);
    size_t words = length / sizeof(uint64_t) + 1;
    memset(path + length, 0, words * sizeof(uint64_t) - length);
#pragma GCC unroll 32
    for (size_t word = 0; word < FILE_WORDS; word++)
        put(start, word, (const char *)file + word * sizeof(uint64_t));
    for (size_t word = 0; word < words; word++)
        put(start, FILE_WORDS + word, path + word * sizeof(uint64_t));
}

bool held_store(struct held_files *held, uint32_t number, const struct file *file)
{
    char path[SHORT_PATH_MAX];
    struct file kept = *file;
    kept.held_copy = file_copy(file);
    if (!kept.held_copy || !held_reserve(held, number, true) || !file_path(file, path))
        return false;
    store(start_of(held, number), &kept, path);
    return true;
}

void held_copy(struct held_files *from, uint32_t from_number, struct held_files *to,
               uint32_t to_number)
{
    char path[SHORT_PATH_MAX];
    struct file file;
    store(start_of(to, to_number), held_file(from, from_number, &file),
          held_path(from, from_number, path));
}

struct file *held_file(struct held_files *held, uint32_t number, struct file *out)
{
    _Atomic uint64_t *start = start_of(held, number);
#pragma GCC unroll 32
    for (size_t word = 0; word < FILE_WORDS; word++)
        get(start, word, (char *)out + word * sizeof(uint64_t));
    return out;
}

char *held_path(struct held_files *held, uint32_t number, char out[static SHORT_PATH_MAX])
{
    for (size_t at = 0; at < SHORT_PATH_MAX; at += sizeof(uint64_t)) {
        get(start_of(held, number), FILE_WORDS + at / sizeof(uint64_t), out + at);
        if (!out[at + sizeof(uint64_t) - 1])
            break;
    }
    out[SHORT_PATH_MAX - 1] = '\0';
    return out;
}
