#include "audit/restart.h"

#include "client/whole_file.h"
#include "shm/auditing.h"
#include "sys/exec_call.h"
#include "sys/numbers.h"
#include "sys/proc.h"
#include "sys/segment.h"

#include <sys/mman.h>
#include <unistd.h>

/* A restart appends both to the tunables, each with a number. glibc ignores the first, which says
 * how much room the second has made. */
#define ROOM_MARK ":hither.tls="
#define OPTIONAL_TUNABLE "glibc.rtld.optional_static_tls="

enum { DEFAULT_OPTIONAL = 512, MOST_ROOM = 1 << 30 };
enum { MOST_SPARE = 4 * KIB }; /* it comes out of the stack of each thread */

static size_t room, used;

static size_t base_room(const char *tunables)
{
    return tunables && strstr(tunables, AUDIT_TUNABLE) ? AUDIT_ROOM : ROOM_PER_NAMESPACE;
}

/* What a restart has appended is cut off, so that the program and its children do not see it. */
void restart_prepare(void)
{
    const char *tunables = variable_value(TUNABLES_VARIABLE "=");
    char *mark = tunables ? strstr(tunables, ROOM_MARK) : NULL;
    room = base_room(tunables);
    if (mark) {
        const char *number = mark + strlen(ROOM_MARK);
        room += take_decimal(&number);
        *mark = '\0';
    }
}

/* Memory for the exec, which does away with it. */
static void *take(size_t size)
{
    long address =
        SYS(SYS_mmap, NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    return address < 0 ? NULL : (void *)address;
}

/* The loader drops its own arguments from argv, so they are taken from the kernel. */
static char **original_arguments(void)
{
    AUTO_CLOSE int fd = proc_open(0, "cmdline");
    struct whole_file line = whole_file_read(fd);
    char **arguments = line.length ? take((line.length + 1) * sizeof *arguments) : NULL;
    size_t count = 0;
    for (size_t at = 0; arguments && at < line.length; at += strlen(line.text + at) + 1)
        arguments[count++] = line.text + at;
    return arguments;
}

/* The environment without the variable that starts with `prefix`, and with `entry` if there is
 * one. */
static char **environment_with(const char *prefix, char *entry)
{
    size_t count = 0;
    while (environ[count])
        count++;
    char **entries = take((count + 2) * sizeof *entries);
    if (!entries)
        return NULL;
    count = 0;
    for (char **old = environ; *old; old++)
        if (strncmp(*old, prefix, strlen(prefix)) != 0)
            entries[count++] = *old;
    entries[count] = entry;
    return entries;
}

static void restart(char **environment)
{
    struct exec_call call = exec_call_of_self(original_arguments());
    if (environment && call.path)
        (void)SYS(SYS_execve, call.path, call.arguments, environment);
}

/* The last value counts, and glibc reads it as C would. */
static size_t optional_room(const char *tunables)
{
    size_t bytes = DEFAULT_OPTIONAL;
    for (const char *at = tunables; (at = strstr(at, OPTIONAL_TUNABLE));) {
        at += strlen(OPTIONAL_TUNABLE);
        bool is_hex = at[0] == '0' && at[1] == 'x';
        at += is_hex ? 2 : 0;
        bytes = is_hex ? take_hex(&at) : take_decimal(&at);
    }
    return min_u64(bytes, MOST_ROOM);
}

void restart_unless_room_for(size_t bytes)
{
    used += bytes;
    if (used <= room || used > MOST_ROOM)
        return;
    const char *old = variable_value(TUNABLES_VARIABLE "=");
    char *entry = take((old ? strlen(old) : 0) + 128);
    if (!entry)
        return;
    old = old ? old : "";
    /* More libraries may follow, and each restart loads all that came before once more. */
    size_t more = used + min_u64(2 * used, MOST_SPARE) + AUDIT_ROOM - base_room(old);
    char *at = stpcpy(stpcpy(entry, TUNABLES_VARIABLE "="), old);
    at = put_decimal(stpcpy(at, ROOM_MARK), (unsigned)more);
    (void)put_decimal(stpcpy(at, ":" OPTIONAL_TUNABLE), (unsigned)(optional_room(old) + more));
    restart(environment_with(TUNABLES_VARIABLE "=", entry));
    room = SIZE_MAX;
}

void restart_without_auditor(void)
{
    restart(environment_with(AUDIT_VARIABLE "=", NULL));
}
