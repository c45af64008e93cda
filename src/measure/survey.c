#include "measure/survey.h"

#include "node/mounts.h"

#include <dirent.h>
#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_SMALL = 4000, MOST_FOLDERS = 4000, ENTRIES_PER_FOLDER = 2000, ENOUGH_SMALL = 500 };

#define ENOUGH_BYTES (UINT64_C(2) << 30)

struct search {
    struct trial *trial;
    struct survey *survey;
    struct mounts *mounts;
    const struct mount *home;
    struct string_list folders;
    double deadline;
};

void survey_add(struct survey *survey, const char *path, uint64_t size)
{
    if (size <= CHUNK && survey->small.count < MOST_SMALL)
        (void)string_list_add(&survey->small, path);
    size_t at = survey->large_count;
    if (size < BLOCK || (at == SURVEY_LARGE && size <= survey->large[at - 1].size))
        return;
    char *copy = strdup(path);
    if (!copy)
        return;
    if (at == SURVEY_LARGE)
        free(survey->large[--at].path);
    survey->large_count = at + 1;
    for (; at > 0 && survey->large[at - 1].size < size; at--)
        survey->large[at] = survey->large[at - 1];
    survey->large[at] = (struct found_file){copy, size};
}

uint64_t survey_large_bytes(const struct survey *survey)
{
    uint64_t bytes = 0;
    for (size_t i = 0; i < survey->large_count; i++)
        bytes += survey->large[i].size;
    return bytes;
}

/* A hole is read without the disk, and a file with no blocks may have to be recalled from tape. */
static void consider(struct survey *survey, const char *path, const struct stat *st)
{
    bool is_own = st->st_uid == geteuid();
    if (S_ISREG(st->st_mode) && st->st_size > 0 && st->st_blocks * 512 >= st->st_size / 2 &&
        ((is_own && st->st_mode & S_IRUSR) || st->st_mode & S_IROTH || access(path, R_OK) == 0))
        survey_add(survey, path, (uint64_t)st->st_size);
}

/* Names that start with a dot hold keys and other probes' files. Another mount is not even looked
 * at, since it may be dead. */
static void search_folder(struct search *search, const char *folder)
{
    DIR *entries = opendir(folder);
    const struct dirent *entry;
    for (int count = 0; entries && count < ENTRIES_PER_FOLDER && (entry = readdir(entries));
         count++) {
        char path[PATH_MAX];
        struct stat st = {.st_mode = S_IFDIR};
        if (*entry->d_name == '.' || entry->d_type == DT_LNK ||
            snprintf(path, sizeof path, "%s/%s", folder[1] ? folder : "", entry->d_name) >=
                PATH_MAX ||
            mounts_find(search->mounts, path) != search->home ||
            (entry->d_type != DT_DIR &&
             fstatat(dirfd(entries), entry->d_name, &st, AT_SYMLINK_NOFOLLOW) < 0))
            continue;
        if (S_ISDIR(st.st_mode) && search->folders.count < MOST_FOLDERS)
            (void)string_list_add(&search->folders, path);
        consider(search->survey, path, &st);
        if (!trial_goes_on(search->trial, search->deadline) && search->survey->large_count)
            break;
    }
    if (entries)
        closedir(entries);
}

void survey_search(struct trial *trial, const char *path, double seconds, struct survey *survey)
{
    struct search search = {trial, survey, .deadline = clock_now() + seconds};
    struct stat st;
    if (stat(path, &st) == 0)
        consider(survey, path, &st);
    if (mounts_read(NULL, &search.mounts) < 0)
        return;
    search.home = mounts_find(search.mounts, path);
    (void)string_list_add(&search.folders, path);
    for (size_t i = 0; i < search.folders.count; i++) {
        search_folder(&search, search.folders.items[i]);
        /* With nothing found, looking on is cheaper than the alternatives. */
        if (!trial_goes_on(trial, search.deadline + (survey->large_count ? 0 : 2 * seconds)) ||
            (survey_large_bytes(survey) >= ENOUGH_BYTES && survey->small.count >= ENOUGH_SMALL))
            break;
    }
    string_list_clear(&search.folders);
    mounts_free(search.mounts);
}

void survey_clear(struct survey *survey)
{
    for (size_t i = 0; i < survey->large_count; i++)
        free(survey->large[i].path);
    string_list_clear(&survey->small);
    survey->large_count = 0;
}
