#include "client/loaded.h"

#include "client/whole_file.h"
#include "shm/auditing.h"
#include "sys/path.h"

#include <dlfcn.h>

/* It is newer than the headers of the oldest glibc that we support. */
#if defined(__x86_64__)
#define NR_MEMFD_CREATE 319
#else
#define NR_MEMFD_CREATE 279
#endif

enum {
    MEMFD_CLOEXEC = 1,
    MAP_FIELDS = 3,   /* those before the device in a line of the list */
    PATH_COLUMN = 73, /* where the kernel puts the path */
};

struct auditor_link auditor_link;

void loaded_start(void)
{
    auditor_link.calls = &load_calls;
    load_read_program_ahead();
}

void loaded_note_request(const char *file, int flags)
{
    if (auditor_link.has_auditor)
        auditor_link.prober = flags & RTLD_NOLOAD && has_joined() ? (pid_t)SYS(SYS_gettid) : 0;
    else if (file && !(flags & RTLD_NOLOAD))
        load_read_ahead(file);
}

/* The text is emptied in place, since a runtime may read the environment from the initial stack. */
void loaded_disown_auditor(void)
{
    char *auditor = (char *)variable_value(AUDIT_VARIABLE "=");
    if (auditor && !strchr(auditor, ':') && strcmp(path_last_name(auditor), AUDIT_LIBRARY) == 0)
        *auditor = '\0';
}

static const struct loaded_library *library_at(uintptr_t address)
{
    for (size_t i = 0, count = auditor_link.count; i < count; i++) {
        const struct loaded_library *library = &auditor_link.libraries[i];
        if (library->object && address >= library->start && address < library->end)
            return library;
    }
    return NULL;
}

bool loaded_holds(uintptr_t address)
{
    return library_at(address);
}

/* Writes at least `least` digits, and then `after`. Returns where that ends. */
static char *put_number(char *at, uint64_t number, unsigned base, size_t least, char after)
{
    size_t length = 1;
    for (uint64_t rest = number / base; rest || length < least; rest /= base)
        length++;
    for (size_t i = length; i-- > 0; number /= base)
        at[i] = "0123456789abcdef"[number % base];
    at[length] = after;
    return at + length + 1;
}

static bool put(int fd, const char *start, const char *end)
{
    return SYS(SYS_write, fd, start, end - start) == end - start;
}

/* Writes the part of a line from the device on, which starts in this `column`. */
static bool put_original(int fd, const struct loaded_library *library, size_t column)
{
    char text[PATH_COLUMN + SHORT_PATH_MAX];
    uint64_t device = library->id.dev;
    char *at = put_number(text, (device >> 8 & 0xfff) | device >> 44 << 12, 16, 2, ':');
    at = put_number(at, (device & 0xff) | (device >> 20 & 0xffffff) << 8, 16, 2, ' ');
    at = put_number(at, library->id.ino, 10, 1, ' ');
    do
        *at++ = ' ';
    while (column + (size_t)(at - text) < PATH_COLUMN);
    size_t length = strnlen(library->path, SHORT_PATH_MAX - 1);
    memcpy(at, library->path, length);
    return put(fd, text, at + length);
}

static bool names_copy(const char *line, const char *end, const struct loaded_library *library)
{
    char key[KEY_TEXT + 1];
    key_format(library->key, key);
    return memmem(line, (size_t)(end - line), key, KEY_TEXT);
}

static bool put_list(int fd, const struct whole_file *list)
{
    const char *written = list->text;
    for (const char *line = list->text, *end; (end = strchr(line, '\n')); line = end + 1) {
        const char *at = line;
        const struct loaded_library *library = library_at(take_hex(&at));
        if (!library || !names_copy(line, end, library))
            continue;
        for (int field = 0; field < MAP_FIELDS; field++)
            at += strcspn(at, " ") + 1;
        if (!put(fd, written, at) || !put_original(fd, library, (size_t)(at - line)))
            return false;
        written = end;
    }
    return put(fd, written, list->text + list->length);
}

/* Whether `fd` is on a file in /proc/PID of this process, or of one of its threads. */
static bool is_about_us(int fd)
{
    char path[SHORT_PATH_MAX];
    char ours[32] = "/proc/";
    (void)put_decimal(ours + strlen(ours), (unsigned)SYS(SYS_getpid));
    return path_from_fd(fd, path) == 0 && path_below(path, ours);
}

/* Each line of a list of this size may come to hold a whole path. */
static bool may_write(size_t size)
{
    return sys_file_size_limit() / SHORT_PATH_MAX >= size / PATH_COLUMN + 1;
}

__attribute__((noinline)) static void disguise(int fd)
{
    if (!is_about_us(fd))
        return;
    AUTO_CLOSE int source = sys_open(fd_link(fd).text, O_RDONLY | O_CLOEXEC);
    AUTO_WHOLE_FILE struct whole_file list = whole_file_read(source);
    AUTO_CLOSE int memory = (int)SYS(NR_MEMFD_CREATE, "maps", MEMFD_CLOEXEC);
    if (!list.text || memory < 0 || !may_write(list.length) || !put_list(memory, &list))
        return;
    AUTO_CLOSE int reader = sys_open(fd_link(memory).text, O_RDONLY | O_CLOEXEC);
    if (reader >= 0)
        (void)sys_replace_fd(fd, reader);
}

void loaded_disguise_maps(const char *path, int fd)
{
    const char *name = auditor_link.count ? path_last_name(path) : "";
    if (strcmp(name, "maps") == 0 || strcmp(name, "smaps") == 0)
        disguise(fd);
}
