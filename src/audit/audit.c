/* libhither-audit.so, the auditor, has the loader take shared libraries from the cache.
 *
 * The loader shows it each path that it is about to try (rtld-audit(7)), and it may answer with
 * another. For a copy that is a descriptor's link in /proc, so an eviction cannot come in between.
 *
 *   objects.c   makes the loaded copy pass for its original
 *   loadable.c  leaves on the storage whatever the loader might pass over
 *   restart.c   keeps the mere presence of an auditor from harming the program
 *   libc.c      stands in for libc, a second of which would slow every program's start
 *
 * The loader calls with its lock held, so nothing here has one of its own. */
#include "audit/loadable.h"
#include "audit/objects.h"
#include "audit/restart.h"
#include "client/lifecycle.h"
#include "preload/symbols.h"
#include "shm/auditing.h"
#include "shm/debug_log.h"

#include <sys/auxv.h>
#include <sys/mman.h>

#define CALLBACK __attribute__((visibility("default")))

/* The doubled slash keeps this from being the name of anything that the program itself loads. */
#define FD_DIR "/proc/thread-self//fd"

/* Before this version of the interface, an auditor slowed every call between libraries. */
enum { FAST_INTERFACE = 2 };

static struct link_map *program;   /* the first object of its namespace */
static struct link_map *preloaded; /* libhither.so, without which nothing is done */
static struct auditor_link *shared;
static bool has_started;   /* all the libraries that the program starts with are loaded */
static bool is_adding;     /* the loader will call again, when it has loaded all that is needed */
static bool is_watching;   /* no further copy is to be loaded */
static bool is_only_asked; /* the current request is one with RTLD_NOLOAD */

/* The copy that the loader was last offered. */
static struct {
    bool is_open;
    int fd;
    struct inode_id id;
    struct candidate candidate;
    struct span span;
    struct loaded_library *entry;
    struct link_map *twin; /* the same library, loaded already, which has `id` for the moment */
    bool is_by_path;       /* the loader takes `path` for the library's name, too */
    char path[2 * SHORT_PATH_MAX];
    char name[SHORT_PATH_MAX], origin[SHORT_PATH_MAX];
} offer;

/* The start of the loader's own buffer, while `pass_over` has overwritten it. */
static struct {
    char *buffer;
    char text[2];
} overwritten;

/* How the last path of this search began, if a listing has shown all such paths to be missing. The
 * loader tries several in a row below one directory that is not there. */
static struct {
    size_t length;
    char text[SHORT_PATH_MAX];
} missing;

static const struct load_calls *calls(void)
{
    const struct load_calls *theirs = shared->calls;
    if (theirs)
        return theirs;
    if (!shared->has_announced && attached()) {
        shared->has_announced = true;
        lifecycle_before_loading();
    }
    return &load_calls;
}

/* If the loader has failed in between, the program may have closed the descriptor since. */
static void withdraw_offer(void)
{
    struct attrs attrs;
    if (offer.twin)
        *object_id(offer.twin) = offer.candidate.attrs.id;
    if (offer.is_open && attrs_of_fd(offer.fd, &attrs) == 0 && same_inode(attrs.id, offer.id) &&
        SYS(SYS_fcntl, offer.fd, F_GETFL) & O_PATH)
        sys_close(offer.fd);
    offer.twin = NULL;
    offer.is_open = false;
}

static struct loaded_library *entry_of(const struct link_map *object)
{
    for (size_t i = 0; i < shared->count; i++)
        if (shared->libraries[i].object == object)
            return &shared->libraries[i];
    return NULL;
}

static struct loaded_library *free_entry(void)
{
    if (!shared->libraries) {
        long address = SYS(SYS_mmap, NULL, LOADED_MAX * sizeof *shared->libraries,
                           PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
        if (address < 0)
            return NULL;
        shared->libraries = (struct loaded_library *)address;
    }
    struct loaded_library *entry = entry_of(NULL);
    return entry || shared->count == LOADED_MAX ? entry : &shared->libraries[shared->count];
}

/* The object that is this very file, or NULL. A copy does not keep its original's inode in use, so
 * that number may have gone to another library by now. The object then loses its claim to it. */
static struct link_map *twin_of(const struct candidate *candidate)
{
    struct link_map *twin = object_with_id(program, candidate->attrs.id);
    const struct loaded_library *entry = twin ? entry_of(twin) : NULL;
    if (!entry || (entry->size == candidate->attrs.size &&
                   (same_file_time(entry->mtime, candidate->attrs.mtime) ||
                    starts_like(candidate->path, (const void *)entry->start))))
        return twin;
    *object_id(twin) = (struct inode_id){UINT64_MAX, UINT64_MAX};
    return NULL;
}

/* Notes the name and origin that the loader would give the library at `path`. */
static bool note_names(const char *path)
{
    size_t length = strlen(path);
    long base = path[0] == '/' ? 0 : SYS(SYS_getcwd, offer.origin, sizeof offer.origin);
    if (base < 0 || (base && offer.origin[0] != '/') || (size_t)base + length >= SHORT_PATH_MAX)
        return false;
    if (base == sizeof "/")
        base--;
    else if (base)
        offer.origin[base - 1] = '/';
    memcpy(offer.name, path, length + 1);
    memcpy(offer.origin + base, path, length + 1);
    size_t slash = (size_t)(path_last_name(offer.origin) - offer.origin) - 1;
    offer.origin[slash ? slash : 1] = '\0';
    return true;
}

/* Spells the descriptor's link with at least `least` characters before its last slash, which leaves
 * object_rename the room that it needs. */
static void spell_offer(size_t least)
{
    size_t length = max_u64(least, strlen(FD_DIR)) + 1;
    memset(offer.path, '/', length);
    memcpy(offer.path, FD_DIR, sizeof FD_DIR - 1);
    *put_decimal(offer.path + length, (unsigned)offer.fd) = '\0';
}

static bool open_offer(bool is_by_path)
{
    struct attrs attrs;
    struct candidate *candidate = &offer.candidate;
    if ((is_by_path && !note_names(candidate->path)) || !(offer.entry = free_entry()) ||
        !device_allows_execution(candidate->attrs.id.dev) ||
        (offer.fd = calls()->open_copy(candidate)) < 0)
        return false;
    offer.is_by_path = is_by_path;
    spell_offer(is_by_path ? max_u64(strlen(offer.name), strlen(offer.origin)) : 0);
    offer.is_open = attrs_of_fd(offer.fd, &attrs) == 0 && is_loadable(offer.path, &offer.span);
    if (offer.is_open)
        offer.id = attrs.id;
    else
        sys_close(offer.fd);
    return offer.is_open;
}

/* What the loader is to open for a file that exists. If that is loaded already under another name,
 * the loader must open something with the same identity. The copy can serve for that only where a
 * later call will allow the offer to be withdrawn. */
static const char *choose(const char *path, bool is_by_path)
{
    struct candidate *candidate = &offer.candidate;
    bool is_remote = candidate->kind == CANDIDATE_REMOTE;
    if (!is_remote && !shared->count)
        return path;
    bool can_disguise = objects_learn(preloaded);
    struct link_map *twin = can_disguise ? twin_of(candidate) : NULL;
    if (!is_remote || is_only_asked || (twin && (is_by_path || !is_adding)))
        return path;
    bool is_offered = can_disguise && !is_watching && open_offer(is_by_path);
    if (!twin)
        calls()->report(candidate, is_offered);
    if (is_offered && twin) {
        offer.twin = twin;
        *object_id(twin) = offer.id;
    }
    return is_offered ? offer.path : path;
}

/* Has the loader pass over a path that is missing. NULL would not do, since it would then judge by
 * an old errno whether to search on, whereas an open of "" fails as it should.
 *
 * The loader goes on to ask whether the directory exists, for up to twenty variants of each in its
 * path, and does not tell auditors. But it cuts that name from the buffer in which it has passed
 * `path`, so that is made to read "" or "/" for the moment. */
static const char *pass_over(char *path, unsigned flag)
{
    if (missing.length && flag & (LA_SER_LIBPATH | LA_SER_RUNPATH) && path[0] == '/' &&
        path[1] != '/' && strchr(path + 1, '/')) {
        overwritten.buffer = path;
        memcpy(overwritten.text, path, sizeof overwritten.text);
        path[0] = missing.length <= strlen(path) ? '\0' : '/';
        path[1] = '\0';
    }
    return "";
}

/* The loader fills in the directory only when it moves on to the next, and every search starts with
 * a call for LA_SER_ORIG. */
static void restore_buffer(const char *path, unsigned flag)
{
    for (size_t i = 0; i < sizeof overwritten.text; i++)
        if (flag != LA_SER_ORIG && path == overwritten.buffer && !path[i])
            overwritten.buffer[i] = overwritten.text[i];
    overwritten.buffer = NULL;
}

/* Most programs need only the system's libraries, which are not worth joining the run for. A path
 * with a token such as $ORIGIN is expanded later, and not shown again. */
static bool is_of_interest(const char *path, unsigned flag)
{
    if (flag == LA_SER_ORIG)
        return strchr(path, '/') && !strchr(path, '$');
    return shared->count || shared->calls || flag & (LA_SER_LIBPATH | LA_SER_RUNPATH);
}

CALLBACK char *la_objsearch(const char *path, uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    if (!shared)
        return (char *)path;
    withdraw_offer();
    restore_buffer(path, flag);
    if (flag == LA_SER_ORIG) {
        missing.length = 0;
        is_only_asked = shared->prober && shared->prober == SYS(SYS_gettid) &&
                        atomic_exchange(&shared->prober, 0);
    }
    if (!is_of_interest(path, flag))
        return (char *)path;
    if (missing.length && strncmp(path, missing.text, missing.length) == 0)
        return (char *)pass_over((char *)path, flag);
    calls()->examine(path, &offer.candidate);
    size_t start = offer.candidate.missing_start;
    missing.length = start <= sizeof missing.text ? start : 0;
    memcpy(missing.text, path, missing.length);
    if (offer.candidate.kind == CANDIDATE_MISSING && flag != LA_SER_ORIG)
        return (char *)pass_over((char *)path, flag);
    if (offer.candidate.kind < CANDIDATE_FILE)
        return (char *)path;
    return (char *)choose(path, flag == LA_SER_ORIG);
}

/* In a search, the loader names the object by the path that it had meant to try. */
static void disguise(struct link_map *object)
{
    const struct candidate *candidate = &offer.candidate;
    struct loaded_library *entry = offer.entry;
    *object_id(object) = candidate->attrs.id;
    if (offer.is_by_path)
        object_rename(object, offer.name, offer.origin);
    entry->start = object->l_addr + offer.span.start;
    entry->end = object->l_addr + offer.span.end;
    entry->key = candidate->file.key;
    entry->id = candidate->attrs.id;
    entry->size = candidate->attrs.size;
    entry->mtime = candidate->attrs.mtime;
    memcpy(entry->path, candidate->real_path, strlen(candidate->real_path) + 1);
    entry->object = object;
    if (entry == &shared->libraries[shared->count])
        shared->count++;
}

/* Another auditor would be shown our answers, or we its. `ldd` is to show the loader's own work. */
static bool is_welcome(void)
{
    const char *auditors = variable_value(AUDIT_VARIABLE "=");
    return auditors && !strchr(auditors, ':') && !variable_value("LD_TRACE_LOADED_OBJECTS=");
}

static void meet_at_start(struct link_map *object)
{
    if (!program) {
        program = object;
        return;
    }
    restart_unless_room_for(thread_local_size(object));
    if (preloaded)
        return;
    struct auditor_link *link = symbol_data_in(object, AUDITOR_LINK_NAME);
    preloaded = link ? object : NULL;
    if (link && is_welcome()) {
        shared = link;
        shared->has_auditor = true;
    }
}

CALLBACK unsigned la_objopen(struct link_map *object, Lmid_t list, uintptr_t *cookie)
{
    (void)cookie;
    if (offer.is_open && same_inode(*object_id(object), offer.id))
        disguise(object);
    withdraw_offer();
    /* A search does not say which namespace it is for, and so what is loaded there already. */
    is_watching |= list != LM_ID_BASE;
    if (!has_started && list == LM_ID_BASE)
        meet_at_start(object);
    return 0;
}

/* The loader also says this of every object when the process ends, while its maps remain. */
CALLBACK unsigned la_objclose(uintptr_t *cookie)
{
    struct loaded_library *entry = shared ? entry_of((const struct link_map *)*cookie) : NULL;
    withdraw_offer();
    if (entry)
        entry->object = NULL;
    return 0;
}

/* Leaves the run, so that the shared index is not mapped twice for long. */
static void leave_own_session(void)
{
    if (!has_joined())
        return;
    if (debug_log)
        segment_detach(debug_log);
    debug_log = NULL;
    shm_detach(session.shm);
    session.state = SESSION_UNTRIED;
}

/* Whoever has removed libhither.so wants no part of hither in the programs that follow. And with
 * any auditor, valgrind blames a program for what glibc frees at its exit. */
static bool suits_children(void)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    return preloaded && !(path && strstr(path_last_name(path), "valgrind"));
}

CALLBACK void la_activity(uintptr_t *cookie, unsigned flag)
{
    (void)cookie;
    is_adding = flag == LA_ACT_ADD;
    if (flag != LA_ACT_CONSISTENT)
        return;
    if (!has_started && !suits_children())
        loaded_disown_auditor();
    has_started = true;
    withdraw_offer();
    leave_own_session();
}

CALLBACK unsigned la_version(unsigned version)
{
    restart_prepare();
    if (version >= FAST_INTERFACE)
        return FAST_INTERFACE;
    if (is_welcome())
        restart_without_auditor();
    return 0;
}
