/* The file may hold anything, so each part of it is read into a buffer of a fixed size. */
#include "fetch/libraries.h"

#include "cache/copy.h"
#include "shm/names.h"
#include "util/cleanup.h"

#include <argz.h>
#include <elf.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

enum { MOST_SEGMENTS = 48, MOST_TAGS = 256 };

struct library {
    int fd;
    Elf64_Phdr segments[MOST_SEGMENTS];
    Elf64_Dyn tags[MOST_TAGS + 1]; /* the dynamic section, which a DT_NULL ends */
};

/* What cannot be read stays zeros, which mean "none" in both tables. */
static void read_tables(struct library *library)
{
    Elf64_Ehdr header;
    if (pread(library->fd, &header, sizeof header, 0) != sizeof header ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0 || header.e_ident[EI_CLASS] != ELFCLASS64 ||
        pread(library->fd, library->segments,
              min_u64(header.e_phnum, MOST_SEGMENTS) * sizeof(Elf64_Phdr),
              (off_t)header.e_phoff) < 0)
        return;
    for (const Elf64_Phdr *part = library->segments; part < library->segments + MOST_SEGMENTS;
         part++)
        if (part->p_type == PT_DYNAMIC &&
            pread(library->fd, library->tags,
                  min_u64(part->p_filesz, MOST_TAGS * sizeof(Elf64_Dyn)),
                  (off_t)part->p_offset) >= 0)
            return;
}

static const Elf64_Dyn *find_tag(const struct library *library, int64_t tag)
{
    const Elf64_Dyn *entry = library->tags;
    while (entry->d_tag != tag && entry->d_tag != DT_NULL)
        entry++;
    return entry->d_tag == tag ? entry : NULL;
}

/* Reads the text that an entry points to, cut to fit. Returns whether there is any. */
static bool read_text(const struct library *library, const Elf64_Dyn *entry,
                      char out[static SHORT_PATH_MAX])
{
    const Elf64_Dyn *table = find_tag(library, DT_STRTAB);
    for (const Elf64_Phdr *part = library->segments;
         entry && table && part < library->segments + MOST_SEGMENTS; part++) {
        uint64_t within = table->d_un.d_ptr + entry->d_un.d_val - part->p_vaddr;
        if (part->p_type == PT_LOAD && within < part->p_filesz) {
            ssize_t got =
                pread(library->fd, out, SHORT_PATH_MAX - 1, (off_t)(part->p_offset + within));
            out[got < 0 ? 0 : got] = '\0';
            return out[0];
        }
    }
    return false;
}

/* Appends the parts of `rest` to `path`, spelled as the job's names are. Returns whether they fit.
 */
static bool append_parts(char path[static SHORT_PATH_MAX], char *rest)
{
    size_t length = strlen(path);
    for (const char *part; length < SHORT_PATH_MAX && (part = strsep(&rest, "/"));)
        if (*part && strcmp(part, ".") != 0)
            length += (size_t)snprintf(path + length, SHORT_PATH_MAX - length, "/%s", part);
    return length < SHORT_PATH_MAX;
}

/* Turns the library's path into the directory that is searched first. Returns whether it could. */
static bool find_first_dir(const struct library *library, char path[static SHORT_PATH_MAX])
{
    char list[SHORT_PATH_MAX];
    *strrchr(path, '/') = '\0';
    if (!read_text(library, find_tag(library, DT_RUNPATH), list) &&
        !read_text(library, find_tag(library, DT_RPATH), list))
        return true;
    *strchrnul(list, ':') = '\0';
    char *rest = list;
    const char *first = strsep(&rest, "/");
    if (!*first)
        path[0] = '\0';
    else if (strcmp(first, "$ORIGIN") != 0 && strcmp(first, "${ORIGIN}") != 0)
        return false;
    return append_parts(path, rest);
}

struct task_report needs_task_run(const struct fetcher *fetcher, const struct task *task)
{
    struct task_report report = {0};
    struct cache *cache = fetcher->cache;
    char dir[SHORT_PATH_MAX], name[SHORT_PATH_MAX], path[SHORT_PATH_MAX];
    const struct file *file =
        file_load(cache->shm, name_binding(cache->shm, task->name).file, &(struct file){0});
    AUTO_CLOSE int fd =
        file && file_state(file) == COPY_WHOLE ? copy_reopen(cache, file, O_RDONLY) : -1;
    struct library library = {.fd = fd};
    read_tables(&library);
    if (!name_path(cache->shm, cache->run, task->name, dir) || !find_first_dir(&library, dir))
        return report;
    for (const Elf64_Dyn *entry = library.tags; entry->d_tag != DT_NULL; entry++)
        if (entry->d_tag == DT_NEEDED && read_text(&library, entry, name) && !strchr(name, '/') &&
            (size_t)snprintf(path, sizeof path, "%s/%s", dir, name) < sizeof path)
            (void)argz_add(&report.needs.paths, &report.needs.size, path);
    return report;
}
