#include "probe/find_files.h"

#include "node/mounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SMALL = 4000, MOST_DIRS = 4000, ENTRIES_PER_DIR = 2000, ENOUGH_SMALL = 500 };

#define ENOUGH_BYTES (UINT64_C(2) << 30)

struct search {
    struct trial *trial;
    struct file_search *file_search;
    struct mounts *mounts;
    const struct mount *home;
    struct string_list dirs;
    double deadline;
};

void file_search_add(struct file_search *file_search, const char *path, uint64_t size)
{
    if (size <= CHUNK && file_search->small.count < MOST_SMALL)
        (void)string_list_add(&file_search->small, path);
    size_t at = file_search->large_count;
    if (size < BLOCK || (at == FILE_SEARCH_LARGE && size <= file_search->large[at - 1].size))
        return;
    char *copy = strdup(path);
    if (!copy)
        return;
    if (at == FILE_SEARCH_LARGE)
        free(file_search->large[--at].path);
    file_search->large_count = at + 1;
    for (; at > 0 && file_search->large[at - 1].size < size; at--)
        file_search->large[at] = file_search->large[at - 1];
    file_search->large[at] = (struct found_file){copy, size};
}

uint64_t file_search_large_bytes(const struct file_search *file_search)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < file_search->large_count; i++)
        bytes += file_search->large[i].size;
    return bytes;
}

/* A hole is read without the disk, and a file with no blocks may have to be recalled from tape. */
static void consider(struct file_search *file_search, const char *path, const struct stat *st)
{
    bool is_own = st->st_uid == geteuid();
    if (S_ISREG(st->st_mode) && st->st_size > 0 && st->st_blocks * 512 >= st->st_size / 2 &&
        ((is_own && st->st_mode & S_IRUSR) || st->st_mode & S_IROTH || access(path, R_OK) == 0))
        file_search_add(file_search, path, (uint64_t)st->st_size);
}

/* Names that start with a dot hold keys and other probes' files. Another mount is not even looked
 * at, since it may be dead. */
static void search_dir(struct search *search, const char *dir)
{
    DIR *entries = opendir(dir);
    const struct dirent *entry;
    for (int count = 0; entries && count < ENTRIES_PER_DIR && (entry = readdir(entries)); count++) {
        char path[PATH_MAX];
        struct stat st = {.st_mode = S_IFDIR};
        if (*entry->d_name == '.' || entry->d_type == DT_LNK ||
            snprintf(path, sizeof path, "%s/%s", dir[1] ? dir : "", entry->d_name) >= PATH_MAX ||
            mounts_find(search->mounts, path) != search->home ||
            (entry->d_type != DT_DIR &&
             fstatat(dirfd(entries), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0))
            continue;
        if (S_ISDIR(st.st_mode) && search->dirs.count < MOST_DIRS)
            (void)string_list_add(&search->dirs, path);
        consider(search->file_search, path, &st);
        if (!trial_goes_on(search->trial, search->deadline) && search->file_search->large_count)
            break;
    }
    if (entries)
        closedir(entries);
}

void file_search_search(struct trial *trial, const char *path, double seconds,
                        struct file_search *file_search)
{
    struct search search = {trial, file_search, .deadline = clock_now() + seconds};
    struct stat st;
    if (stat(path, &st) == 0)
        consider(file_search, path, &st);
    if (mounts_read(NULL, &search.mounts) < 0)
        return;
    search.home = mounts_find(search.mounts, path);
    (void)string_list_add(&search.dirs, path);
    for (size_t i = 0; i < search.dirs.count; i++) {
        search_dir(&search, search.dirs.items[i]);
        /* With nothing found, looking on is cheaper than the alternatives. */
        if (!trial_goes_on(trial, search.deadline + (file_search->large_count ? 0 : 2 * seconds)) ||
            (file_search_large_bytes(file_search) >= ENOUGH_BYTES &&
             file_search->small.count >= ENOUGH_SMALL))
            break;
    }
    string_list_clear(&search.dirs);
    mounts_free(search.mounts);
}

void file_search_clear(struct file_search *file_search)
{
    for (size_t i = 0; i < file_search->large_count; i++)
        free(file_search->large[i].path);
    string_list_clear(&file_search->small);
    file_search->large_count = 0;
}
