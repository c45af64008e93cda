#include "client/habits.h"

#include "client/paths.h"
#include "client/write_back.h"

#include <errno.h>
#include <fcntl.h>

#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum { FEW_FILES = 2, HABIT = 20, SYNC_WEIGHT = 7, DIRECT_PERIOD = 2 * SECOND };

bool is_copier(void)
{
    static const char *const names[] = {"tar",    "gtar", "bsdtar",  "cpio",  "unzip",
                                        "cp",     "mv",   "install", "rsync", "gzip",
                                        "gunzip", "pigz", "bzip2",   "xz",    "zstd"};
    for (size_t i = 0; i < LENGTH(names); i++)
        if (strcmp(program_invocation_short_name, names[i]) == 0)
            return true;
    return false;
}

/* `word` is in lower case. It must not go on a longer one, as "lock" does in "blocks". */
static bool has_word(const char *name, const char *word)
{
    for (const char *at = name; *at; at++) {
        bool starts = at == name || (at[-1] | ' ') < 'a' || (at[-1] | ' ') > 'z' || *at < 'a';
        size_t same = 0;
        while (word[same] && (at[same] | ' ') == word[same])
            same++;
        if (starts && !word[same])
            return true;
    }
    return false;
}

static bool has_any_word(const char *path, const char *const *words, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (has_word(path_last_name(path), words[i]))
            return true;
    return false;
}

bool is_named_as_lock(const char *path)
{
    static const char *const words[] = {"lock", "lck", "claim", "mutex", "lease"};
    return has_any_word(path, words, LENGTH(words));
}

static bool is_named_as_signal(const char *path)
{
    static const char *const words[] = {"done", "ready", "finish", "complete", "success"};
    return is_named_as_lock(path) || has_any_word(path, words, LENGTH(words));
}

/* The flags and the mode are those with which Python's tempfile tries a random name. */
bool exclusive_may_be_lock(const char *path, int flags, mode_t mode)
{
    const int temporary = O_RDWR | O_CREAT | O_EXCL | O_NOFOLLOW;
    return !is_copier() &&
           ((flags & ~O_CLOEXEC) != temporary || mode != 0600 || is_named_as_signal(path));
}

/* Scripts lock with the mkdir command, whatever they call the directory. */
bool dir_may_be_signal(const char *path)
{
    return !is_copier() &&
           (is_named_as_signal(path) || strcmp(program_invocation_short_name, "mkdir") == 0);
}

/* RELION locks around each image that it writes, though each stack has only one writer. */
bool locks_are_habit(void)
{
    return strncmp(program_invocation_short_name, "relion_", strlen("relion_")) == 0;
}

bool is_log_name(const char *path)
{
    return strcmp(extension_of(path_last_name(path)), ".log") == 0;
}

/* A wait for a sync or a lock counts for more, since such a file shows in part anyway. One more
 * wait is enough to start the next period. */
void habit_note_wait(enum drain_cause cause, usec_t began)
{
    struct write_back *shared = session.write_back;
    uint32_t files = atomic_exchange(&shared->files_since_wait, 0);
    if (!files || cause == DRAIN_BACKLOG)
        return;
    if (files > FEW_FILES || began > max_u64(shared->last_wait, shared->direct_until) + SECOND)
        shared->quick_waits = 0;
    shared->last_wait = now();
    if (files > FEW_FILES)
        return;
    shared->quick_waits += cause == DRAIN_SYNC || cause == DRAIN_LOCK ? SYNC_WEIGHT : 1U;
    if (shared->quick_waits >= HABIT) {
        shared->quick_waits = HABIT;
        shared->direct_until = now() + DIRECT_PERIOD;
    }
}

bool habit_is_to_wait(void)
{
    bool is_direct = now() < session.write_back->direct_until;
    session.write_back->files_since_wait += !is_direct;
    return is_direct;
}
