#include "client/loading.h"

#include "client/copies.h"
#include "client/mapping.h"
#include "client/missing.h"
#include "client/report.h"

#include <elf.h>
#include <errno.h>
#include <sys/auxv.h>

/* NEED_COPY would ask too much. The program gets no descriptor, so it does not matter whether it
 * has locked the file, or has code that bypasses the wrappers. */
static bool validate(struct candidate *candidate)
{
    struct verdict verdict = validate_path(AT_FDCWD, candidate->path, NEED_READABLE | NEED_OPEN,
                                           &candidate->name, &candidate->file);
    return verdict.file && S_ISREG(verdict.file->attrs.mode);
}

static bool may_be_remote(const struct candidate *candidate)
{
    struct path full;
    enum device_kind kind = device_kind_of(&candidate->attrs);
    if (kind == DEVICE_MIXED)
        return path_resolve(AT_FDCWD, candidate->path, 0, full.text) == 0 &&
               run_forces(session.run, full.text);
    return kind != DEVICE_LOCAL;
}

static handle_t name_of(const char *path)
{
    struct path full;
    return path_expand_file(AT_FDCWD, path, &full) == 0
               ? name_add(session.shm, session.run, full.text)
               : 0;
}

/* The loader tries a dozen names in each directory of LD_LIBRARY_PATH, one after the other. So once
 * one has kept it waiting, the helper is told of misses in them all, and lists them side by side.
 */
static void foresee_search(void)
{
    enum { MISSES_FOR_LISTING = 2 };
    static atomic_bool is_done;
    char dir[SHORT_PATH_MAX];
    const char *at = atomic_exchange(&is_done, true) ? NULL : variable_value("LD_LIBRARY_PATH=");
    for (size_t length; at && *(at += strspn(at, ":;")); at += length) {
        length = strcspn(at, ":;");
        if (at[0] != '/' || length >= sizeof dir)
            continue;
        memcpy(dir, at, length);
        dir[length] = '\0';
        struct path full;
        if (!stats_is_remote_path(&session.run->stats, dir) || !served() ||
            path_expand(AT_FDCWD, dir, &full) < 0)
            continue;
        struct event event = {.kind = EVENT_MISSING,
                              .flags = EVENT_MISS,
                              .name = name_add(session.shm, session.run, full.text)};
        if (name_binding(session.shm, event.name).checked)
            continue;
        session.run->hints.serving = true;
        for (int i = 0; i < MISSES_FOR_LISTING; i++)
            (void)post_event(&event, true);
    }
}

static void look_up(struct candidate *candidate)
{
    usec_t began = now();
    drop_negative_dentry(AT_FDCWD, candidate->path);
    int status = attrs_get(AT_FDCWD, candidate->path, 0, &candidate->attrs);
    if (status == 0 && S_ISREG(candidate->attrs.mode))
        candidate->kind = may_be_remote(candidate) && served() ? CANDIDATE_REMOTE : CANDIDATE_FILE;
    if (status != -ENOENT)
        return;
    usec_t waited = storage_wait(began, 0);
    candidate->kind = CANDIDATE_MISSING;
    report_failed_lookup("load", AT_FDCWD, candidate->path, status, waited);
    if (waited && stats_is_remote_path(&session.run->stats, candidate->path))
        foresee_search();
}

void load_examine(const char *path, struct candidate *out)
{
    size_t surplus = 0;
    out->path = path;
    out->missing_start = 0;
    out->kind = CANDIDATE_OTHER;
    out->name = 0;
    if (!attached()) /* a process that has withdrawn must make no call of ours */
        return;
    out->is_validated = validate(out);
    if (out->is_validated) {
        out->kind = CANDIDATE_REMOTE;
        out->attrs = out->file.attrs;
    } else if (part_is_missing(AT_FDCWD, path, &surplus)) {
        out->kind = CANDIDATE_MISSING;
        out->missing_start = strlen(path) - min_u64(surplus, strlen(path)) + 1;
    } else {
        look_up(out);
    }
}

static bool post_open(handle_t name, uint64_t size, uint32_t flags)
{
    session.run->hints.serving = true;
    return post_event(&(struct event){EVENT_OPEN, flags | EVENT_BY_LOADER, name, size, 0, 0},
                      flags & EVENT_MISS);
}

/* Has the helper check the name and fetch the file, and waits for both. */
static bool fetch(struct candidate *candidate)
{
    handle_t name = candidate->name ? candidate->name : name_of(candidate->path);
    validate_seen(&candidate->attrs);
    struct binding before = name_binding(session.shm, name);
    if (before.flags & NAME_IGNORED || !post_open(name, candidate->attrs.size, EVENT_MISS))
        return false;
    struct file *file = file_load(session.shm, before.file, &candidate->file);
    if (!file || file_is_dead(file) || !(before.flags & NAME_READABLE)) {
        await_binding(name, before, false);
        file = file_load(session.shm, name_binding(session.shm, name).file, &candidate->file);
    }
    if (file && file_state(file) != COPY_WHOLE)
        (void)map_await_copy(file, name);
    return file && validate(candidate) && file_state(file) == COPY_WHOLE;
}

/* The version must be the one that was examined, since the auditor has compared that with what the
 * process has loaded already. */
int load_open_copy(struct candidate *candidate)
{
    struct file *file = &candidate->file;
    if (candidate->is_validated && file_state(file) == COPY_WHOLE)
        (void)post_open(candidate->name, candidate->attrs.size, 0);
    else if (!(candidate->is_validated ||
               run_may_cache(session.shm, session.run, &candidate->attrs)) ||
             !fetch(candidate) || !attrs_same_version(&file->attrs, &candidate->attrs))
        return -ESTALE;
    return file_path(file, candidate->real_path) ? copy_open(file, O_PATH | O_CLOEXEC) : -ESTALE;
}

/* Only the first `mapped` bytes are needed. */
static void read_ahead(handle_t name, uint64_t size, uint64_t mapped)
{
    if (!(name_binding(session.shm, name).flags & NAME_IGNORED) &&
        post_open(name, size, EVENT_UNSEEN))
        (void)post_event(&(struct event){EVENT_MAP, EVENT_UNSEEN, name, mapped, 0, 0}, true);
}

void load_report(const struct candidate *candidate, bool is_from_copy)
{
    if (is_from_copy) {
        COUNT(opens, 1);
        COUNT(cached_maps, 1);
        report_served("load", about_name(candidate->name));
    } else if (device_kind_of(&candidate->attrs) != DEVICE_LOCAL) {
        report("load", ACTION_ORIGIN, REASON_LOADED_CODE, about_path(AT_FDCWD, candidate->path), 0);
        read_ahead(name_of(candidate->path), candidate->attrs.size, candidate->attrs.size);
    }
}

const struct load_calls load_calls = {load_examine, load_open_copy, load_report};

static void read_path_ahead(const char *path, uint64_t mapped)
{
    struct attrs attrs;
    if (is_counting() && path[0] == '/' && stats_is_remote_path(&session.run->stats, path) &&
        served() && attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs) == 0)
        read_ahead(name_of(path), attrs.size, min_u64(mapped, attrs.size));
}

void load_read_ahead(const char *path)
{
    read_path_ahead(path, UINT64_MAX);
}

/* Where the program's maps end in its file. Debugging information often makes up most of the rest.
 */
static uint64_t program_extent(void)
{
    const Elf64_Phdr *parts = (const Elf64_Phdr *)getauxval(AT_PHDR);
    uint64_t end = 0;
    for (size_t i = 0, count = getauxval(AT_PHNUM); i < count; i++)
        if (parts[i].p_type == PT_LOAD)
            end = max_u64(end, parts[i].p_offset + parts[i].p_filesz);
    return end;
}

void load_read_program_ahead(void)
{
    char path[SHORT_PATH_MAX] = "";
    if (is_counting() && SYS(SYS_readlinkat, AT_FDCWD, "/proc/self/exe", path, sizeof path - 1) > 0)
        read_path_ahead(path, program_extent());
}
