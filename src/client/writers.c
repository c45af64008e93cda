#include "client/writers.h"

#include "client/changes.h"
#include "client/fd_table.h"
#include "shm/marks.h"
#include "sys/raw.h"

/* An entry is the result of mark_set_for_now, above these flags. It is 0 for other descriptors. */
enum { IS_LISTED = 1, IS_PROVEN = 2, MARK_SHIFT = 2 };
enum { MOST_FOR_LIFE = 32 };

/* The thread that opens, duplicates, first writes or closes a descriptor stores its entry. A vfork
 * child stores none. "common" is as in fd_table.c. */
__attribute__((common)) _Atomic uint32_t writer_entries[FD_TABLE_SIZE];
static _Atomic int entries_end;

/* A thread raises the count, and then fills in the cell that it has so taken. */
static struct {
    _Atomic uint64_t dev, ino;
} for_life[MOST_FOR_LIFE];
static _Atomic uint32_t for_life_count;

static void enter(int fd, const struct attrs *attrs, bool is_proven)
{
    enum mark mark = is_proven ? MARK_WRITTEN : MARK_WRITABLE;
    if (fd >= FD_TABLE_SIZE || is_vfork_child()) {
        mark_set(session.shm, session.run_id, attrs, mark);
        return;
    }
    for (int end = entries_end;
         end <= fd && !atomic_compare_exchange_weak(&entries_end, &end, fd + 1);)
        continue;
    uint32_t which = mark_set_for_now(session.shm, session.run_id, attrs, mark);
    writer_closed(atomic_exchange(&writer_entries[fd],
                                  which << MARK_SHIFT | (is_proven ? IS_PROVEN : 0U) | IS_LISTED));
}

void writer_add(int fd, const struct attrs *attrs)
{
    enter(fd, attrs, true);
    forget_written(attrs);
}

void writer_add_unproven(int fd, const struct attrs *attrs)
{
    enter(fd, attrs, false);
    watch_writable(attrs);
}

bool is_writer(int fd)
{
    return fd >= 0 && fd < entries_end && writer_entries[fd] && has_joined();
}

/* The descriptor may have been closed unseen, and its number used for something else. */
static bool find_file(int fd, struct attrs *out)
{
    return is_writer(fd) && attrs_of_fd(fd, out) == 0 && S_ISREG(out->mode) &&
           device_kind_of(out) != DEVICE_LOCAL;
}

/* A vfork child is about to start a program, which looks at the descriptors that it inherits. */
int writer_duplicated(int fd, int twin)
{
    struct attrs attrs;
    if (twin < 0 || twin == fd)
        return twin;
    writer_closed(writer_remove(twin));
    if (find_file(fd, &attrs) && (twin >= INHERITED_END || !is_vfork_child()))
        writer_add(twin, &attrs);
    return twin;
}

uint32_t writer_remove(int fd)
{
    return is_writer(fd) && !is_vfork_child() ? atomic_exchange(&writer_entries[fd], 0) : 0;
}

void writer_closed(uint32_t writer)
{
    if (writer)
        mark_lift(session.shm, writer >> MARK_SHIFT, writer & IS_PROVEN);
}

static bool is_for_life(struct inode_id id)
{
    for (uint32_t i = 0; i < min_u64(for_life_count, MOST_FOR_LIFE); i++)
        if (for_life[i].ino == id.ino && for_life[i].dev == id.dev)
            return true;
    return false;
}

static bool note_for_life(struct inode_id id)
{
    if (is_for_life(id))
        return true;
    uint32_t cell =
        for_life_count < MOST_FOR_LIFE && !is_vfork_child() ? for_life_count++ : MOST_FOR_LIFE;
    if (cell >= MOST_FOR_LIFE)
        return false;
    for_life[cell].dev = id.dev;
    for_life[cell].ino = id.ino;
    return true;
}

void writer_add_for_life(const struct attrs *attrs)
{
    (note_for_life(attrs->id) ? mark_set_for_process : mark_set)(session.shm, session.run_id, attrs,
                                                                 MARK_WRITTEN);
    forget_written(attrs);
}

void writer_escapes(int fd)
{
    struct attrs attrs;
    if (find_file(fd, &attrs))
        will_write(&attrs);
}

void writers_escape(void)
{
    for (int fd = 0; fd < entries_end; fd++)
        writer_escapes(fd);
}

void writers_before_child(void)
{
    for (int fd = INHERITED_END; fd < entries_end; fd++)
        if (is_writer(fd) && SYS(SYS_fcntl, fd, F_GETFD) == 0)
            writer_escapes(fd);
}

/* The parent may have closed its descriptor by now, so a file may have been cached meanwhile. */
void writers_forked(void)
{
    struct attrs attrs;
    for (int fd = 0; fd < entries_end; fd++) {
        bool is_found = find_file(fd, &attrs);
        uint32_t inherited = writer_remove(fd);
        if (is_found)
            (inherited & IS_PROVEN ? writer_add : writer_add_unproven)(fd, &attrs);
    }
    for (uint32_t i = 0; i < min_u64(for_life_count, MOST_FOR_LIFE); i++)
        writer_add_for_life(&(struct attrs){.id = {for_life[i].dev, for_life[i].ino}});
}
