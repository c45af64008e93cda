#include "shm/frozen.h"

#include "shm/frozen_table.h"
#include "shm/marks.h"
#include "shm/runs.h"
#include "sys/path.h"
#include "sys/raw.h"

#include <errno.h>
#include <string.h>
#include <time.h>

_Static_assert(RUN_FROZEN_DIRS <= 32, "a change has a bit for each");

const struct frozen_dir *frozen_dir_of(const struct run *run, const char *path)
{
    for (uint32_t i = 0; i < run->frozen.count; i++)
        if (path_below(path, frozen_dir_path(run, &run->frozen.dirs[i])))
            return &run->frozen.dirs[i];
    return NULL;
}

bool frozen_is_at(const struct frozen_dir *dir, const char *path)
{
    struct attrs attrs;
    return attrs_get(AT_FDCWD, path, STATX_CACHED, &attrs) == 0 && same_inode(attrs.id, dir->id);
}

/* The links in a spelling lie outside the directory, and --frozen does not cover them. So
 * they are followed each time, through the client's own caches, as a plain open would follow them.
 */
const struct frozen_dir *frozen_respell(const struct run *run, const char *name,
                                        char out[static SHORT_PATH_MAX])
{
    const struct frozen_dir *dir = frozen_dir_of(run, name);
    const char *start = "";
    const char *rest = name;
    for (uint32_t i = 0; !dir && i < run->frozen.spelling_count; i++) {
        const struct frozen_dir *meant = &run->frozen.dirs[run->frozen.spellings[i].dir];
        const char *spelling = run->frozen.text + run->frozen.spellings[i].text;
        rest = path_below(name, spelling);
        start = frozen_dir_path(run, meant);
        dir = rest && frozen_is_at(meant, spelling) ? meant : NULL;
    }
    size_t length = strlen(start);
    if (!dir || length + strlen(rest) >= SHORT_PATH_MAX)
        return NULL;
    memcpy(out, start, length + 1);
    memcpy(out + length, rest, strlen(rest) + 1);
    return frozen_dir_of(run, out);
}

uint32_t frozen_add_text(struct run *run, const char *text)
{
    struct run_frozen *frozen = &run->frozen;
    uint32_t start = frozen->text_size ? frozen->text_size : 1;
    size_t size = strlen(text) + 1;
    if (size > sizeof frozen->text - start)
        return 0;
    memcpy(frozen->text + start, text, size);
    frozen->text_size = start + (uint32_t)size;
    return start;
}

void frozen_add_spelling(struct run *run, const struct frozen_dir *dir, const char *spelling)
{
    struct run_frozen *frozen = &run->frozen;
    uint32_t count = frozen->spelling_count;
    uint32_t index = (uint32_t)(dir - frozen->dirs);
    for (uint32_t i = 0; i < count; i++)
        if (frozen->spellings[i].dir == index &&
            strcmp(frozen->text + frozen->spellings[i].text, spelling) == 0)
            return;
    uint32_t text = count < RUN_SPELLINGS ? frozen_add_text(run, spelling) : 0;
    if (!text)
        return;
    frozen->spellings[count] = (struct spelling){text, index};
    frozen->spelling_count = count + 1;
}

static bool is_in_force(const struct shm *shm, const struct run *run, usec_t checked)
{
    return checked > run->started && checked > shm->epoch;
}

bool frozen_has_lapsed(const struct shm *shm, const struct run *run, struct binding binding)
{
    return binding.flags & NAME_FROZEN && !is_in_force(shm, run, binding.checked);
}

bool frozen_covers(struct shm *shm, const struct run *run, uint32_t name, const struct file *file)
{
    if (!run->frozen.count || !name || !file || file_is_dead(file))
        return false;
    struct binding binding = name_binding(shm, name);
    return binding.flags & NAME_FROZEN && binding.file == file->id &&
           is_in_force(shm, run, max_u64(binding.checked, file_checked(file)));
}

struct inode_id frozen_stand_in(uint64_t device, uint64_t name_hash)
{
    return (struct inode_id){device, name_hash >> 2 | UINT64_C(1) << 62};
}

static bool look_up(struct shm *shm, const struct frozen_dir *dir, char name[static SHORT_PATH_MAX],
                    struct frozen_record *out)
{
    int table = frozen_table_open(shm, dir, O_RDONLY);
    if (table < 0)
        return false;
    bool found = frozen_table_follow(table, dir->viewer, name, out);
    sys_close(table);
    return found;
}

/* Finds the whole copy that a record stands for, as copy_find would. */
static bool find_copy(struct shm *shm, const struct frozen_record *record, struct inode_id *out)
{
    enum { WAIT_BEFORE = 1 }; /* SYNC_FILE_RANGE_WAIT_BEFORE */
    char path[SHORT_PATH_MAX];
    struct attrs found;
    size_t length = strlen(shm->copies);
    memcpy(path, shm->copies, length + 1);
    path[length] = '/';
    key_format(record->key, path + length + 1);
    int fd = sys_open(path, O_RDONLY | O_NOFOLLOW | O_NONBLOCK | O_CLOEXEC);
    if (fd < 0)
        return false;
    long written = SYS(SYS_sync_file_range, fd, INT64_C(1) << 62, 1, WAIT_BEFORE);
    bool has_failed = written < 0 && written != -ENOSYS && written != -EPERM;
    long removed = has_failed ? SYS(SYS_unlinkat, AT_FDCWD, path, 0) : 0;
    if (removed < 0 && removed != -ENOENT) /* the disk reports the failure only once */
        shm->has_stuck_copy = true;
    bool whole = !has_failed && !shm->has_stuck_copy && attrs_of_fd(fd, &found) == 0 &&
                 found.mode == (S_IFREG | COPY_MODE_WHOLE) &&
                 copy_size_fits(&record->attrs, found.size) &&
                 found.mtime.sec == record->attrs.mtime.sec;
    const struct timespec used[] = {{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}};
    if (whole && copy_needs_touch(found.size, file_time_age(found.atime)))
        (void)SYS(SYS_utimensat, fd, NULL, used, 0);
    sys_close(fd);
    if (whole)
        *out = found.id;
    return whole;
}

static bool is_being_changed(struct shm *shm, const struct attrs *attrs)
{
    return mark_may_be_set(shm, attrs->id, &attrs->ctime, MARK_WRITTEN) ||
           mark_may_be_set(shm, attrs->id, &attrs->ctime, MARK_WRITABLE) ||
           mark_is_set(shm, attrs->id, MARK_REMOVED);
}

/* Puts a record's file in the shared index. It is FILE_GUARDED, so that a run without --frozen
 * inspects it before use. A job sets its mark and then looks for files, so one sees the other. */
static bool enter(struct shm *shm, const struct run *run, const struct frozen_record *record,
                  struct inode_id copy, struct file *file)
{
    if (is_being_changed(shm, &record->attrs) ||
        !file_add(shm, run, &record->attrs, record->key, record->text,
                  !!(record->flags & RECORD_UNCHECKABLE), file))
        return false;
    file_vouch(file, shm_now(shm));
    file_keep(file, run);
    if (record->flags & RECORD_WHOLE && file_state(file) == COPY_UNKNOWN) {
        file_set_copy(file, copy);
        file_set_commits(file, record->commits);
        (void)file_set_flags(file, (record->file_flags & FILE_DATABASE_FLAGS) | FILE_GUARDED |
                                       FILE_UNSYNCED);
        file_found_whole(file);
    }
    if (is_being_changed(shm, &record->attrs))
        file_kill(file);
    return true;
}

/* Gives the record's attributes the numbers that hold on this mount. `known` is NULL, or attributes
 * of the file that this run has had already. False if those are another version's. */
static bool renumber(const struct frozen_dir *dir, struct frozen_record *record,
                     const struct attrs *known)
{
    struct attrs *attrs = &record->attrs;
    attrs->id.dev = dir->id.dev;
    attrs->mnt_id = dir->mount;
    if (known)
        attrs->id.ino = known->id.ino;
    else if (dir->is_renumbered)
        attrs->id = frozen_stand_in(dir->id.dev, frozen_name_hash(record->text));
    return known ? attrs_same_content(attrs, known) : attrs->id.ino != 0;
}

/* `path` is the name as the job spelled it, and `real` as frozen_respell gives it. */
__attribute__((noinline)) static uint32_t bind_from_table(struct shm *shm, struct run *run,
                                                          const struct frozen_dir *dir,
                                                          const char *path, char *real,
                                                          const struct attrs *known)
{
    struct frozen_record record;
    struct inode_id copy = {0};
    struct binding binding = {.checked = shm_now(shm)};
    uint32_t erasures = shm->frozen_erasures;
    if (!look_up(shm, dir, real, &record) ||
        (run_device_kind(run, dir->id.dev) == DEVICE_MIXED && !run_forces(run, real)) ||
        (dir->is_renumbered && !S_ISREG(record.attrs.mode)) || !renumber(dir, &record, known))
        return 0;
    /* A file that was opened is free to change once it has no whole copy. */
    if (record.flags & (RECORD_WHOLE | RECORD_READABLE) &&
        !(record.flags & RECORD_WHOLE && find_copy(shm, &record, &copy)))
        return 0;
    uint32_t name = name_add(shm, run, path);
    struct file entered, *file = &entered;
    if (!name || !enter(shm, run, &record, copy, file))
        return 0;
    binding.file = file->id;
    binding.flags = NAME_FROZEN | (record.flags & RECORD_LINK ? NAME_IS_LINK : 0U) |
                    (record.flags & RECORD_READABLE ? NAME_READABLE : 0U);
    uint64_t checksum = record.checksum;
    if ((shm->frozen_erasures != erasures || shm->epoch >= binding.checked) &&
        (!look_up(shm, dir, real, &record) || record.checksum != checksum))
        file_kill(file);
    if (file_is_dead(file))
        return 0;
    name_bind(shm, name, binding);
    return name;
}

uint32_t frozen_recall(struct shm *shm, struct run *run, const char *path, const struct attrs *seen)
{
    char real[SHORT_PATH_MAX];
    const struct frozen_dir *dir = frozen_respell(run, path, real);
    if (!dir)
        return 0;
    uint32_t name = name_find(shm, run, path);
    struct binding binding = name_binding(shm, name);
    const struct file *file = file_load(shm, binding.file, &(struct file){0});
    if (binding.checked <= run->started)
        return bind_from_table(shm, run, dir, path, real, seen);
    /* What this run has found for itself counts for more than the table. */
    if (!file || file_is_dead(file) || !(binding.flags & NAME_FROZEN))
        return 0;
    if (is_in_force(shm, run, binding.checked) && (!seen || same_inode(seen->id, file->attrs.id)))
        return name;
    return bind_from_table(shm, run, dir, path, real, seen ? seen : &file->attrs);
}

static bool overlap(const char *a, const char *b)
{
    return path_below(a, b) || path_below(b, a);
}

struct frozen_change frozen_change_of(const struct run *run, const char *path,
                                      const struct attrs *attrs)
{
    struct frozen_change change = {0, path ? frozen_name_hash(path) : 0, attrs->id,
                                   path && S_ISREG(attrs->mode)};
    for (uint32_t i = 0; i < run->frozen.count; i++)
        if (!path || overlap(path, frozen_dir_path(run, &run->frozen.dirs[i])))
            change.dirs |= 1U << i;
    return change;
}

static void kill_changed(struct shm *shm, const struct frozen_change *change)
{
    files_kill_inode(shm, change->id);
    files_kill_inode(shm, frozen_stand_in(change->id.dev, change->name));
}

static bool erase(const struct shm *shm, const struct frozen_dir *dir,
                  const struct frozen_change *change)
{
    int table = frozen_table_open(shm, dir, O_RDWR);
    if (table < 0)
        return table == -ENOENT;
    bool erased = frozen_table_erase(table, change->name) &&
                  frozen_table_erase(table, frozen_inode_hash(change->id.ino));
    sys_close(table);
    return erased;
}

void frozen_forget(struct shm *shm, struct run *run, const struct frozen_change *change)
{
    if (change->dirs)
        run->frozen.changed |= change->dirs;
    for (uint32_t i = 0; i < run->frozen.count; i++) {
        const struct frozen_dir *dir = &run->frozen.dirs[i];
        bool is_in_dir = change->dirs >> i & 1;
        if (is_in_dir)
            frozen_unstamp(shm, dir);
        if (change->is_file && change->id.dev == dir->id.dev) {
            kill_changed(shm, change);
            if (!erase(shm, dir, change))
                frozen_drop(shm, dir);
            shm->frozen_erasures++;
            kill_changed(shm, change);
        } else if (!change->is_file && is_in_dir) {
            frozen_drop(shm, dir);
        }
    }
}

void frozen_unstamp(const struct shm *shm, const struct frozen_dir *dir)
{
    char path[SHORT_PATH_MAX];
    frozen_path(shm, dir, FROZEN_STAMP, path);
    (void)SYS(SYS_unlinkat, AT_FDCWD, path, 0);
}

/* The epoch does for a whole table what a kill does for one record. */
void frozen_drop(struct shm *shm, const struct frozen_dir *dir)
{
    char path[SHORT_PATH_MAX];
    frozen_path(shm, dir, FROZEN_TABLE, path);
    shm_move_epoch(shm);
    (void)SYS(SYS_unlinkat, AT_FDCWD, path, 0);
    shm_move_epoch(shm);
    frozen_unstamp(shm, dir);
}

void frozen_drop_all(struct shm *shm, struct run *run)
{
    run->frozen.changed = run->frozen.count ? UINT32_MAX : 0;
    for (uint32_t i = 0; i < run->frozen.count; i++)
        frozen_drop(shm, &run->frozen.dirs[i]);
}
