#include "job/library.h"

#include "shm/auditing.h"
#include "shm/meter.h"
#include "shm/shm.h"
#include "sys/path.h"
#include "util/cleanup.h"

#include <dlfcn.h>
#include <inttypes.h>
#include <unistd.h>

#define SEPARATORS " :"

enum { LONGEST_AUDITOR = 255 }; /* the loader passes over a longer path */

/* LD_PRELOAD has no quoting, so a path with a space, a colon or a dollar sign gets a link in a
 * private directory. */
static int link_under_plain_path(const char *name, char path[static PATH_MAX])
{
    char target[PATH_MAX];
    char found[PATH_MAX] = "";
    struct stat st;
    memcpy(target, path, sizeof target);
    int length = snprintf(path, PATH_MAX, "/tmp/hither-lib-%u-%016" PRIx64, (unsigned)geteuid(),
                          hash_text(target, strlen(target)));
    if ((mkdir(path, 0700) < 0 && errno != EEXIST) || lstat(path, &st) < 0)
        return -errno;
    if (!S_ISDIR(st.st_mode) || st.st_uid != geteuid() || st.st_mode & (S_IWGRP | S_IWOTH))
        return -EPERM;
    snprintf(path + length, PATH_MAX - (size_t)length, "/%s", name);
    if ((symlink(target, path) < 0 && errno != EEXIST) ||
        readlink(path, found, sizeof found - 1) < 0)
        return -errno;
    return strcmp(found, target) == 0 ? 0 : -EEXIST;
}

int library_locate(const char *name, char path[static PATH_MAX])
{
    static const char self[] = "/proc/self/exe";
    ssize_t length = readlink(self, path, PATH_MAX - sizeof "/lib/" - strlen(name));
    if (length < 0) {
        memcpy(path, self, sizeof self);
        return -errno;
    }
    for (int up = 0; up < 2; up++) { /* from PREFIX/bin/hither */
        const char *slash = memrchr(path, '/', (size_t)length);
        length = slash ? slash - path : 0;
    }
    snprintf(path + length, PATH_MAX - (size_t)length, "/lib/%s", name);
    return access(path, R_OK) < 0 ? -errno : 0;
}

int library_find(const char *name, char path[static PATH_MAX])
{
    int error = library_locate(name, path);
    return !error && strpbrk(path, SEPARATORS "$") ? link_under_plain_path(name, path) : error;
}

static bool is_called(const char *entry, size_t length, const char *name)
{
    size_t tail = strlen(name);
    return length >= tail && (length == tail || entry[length - tail - 1] == '/') &&
           memcmp(entry + length - tail, name, tail) == 0;
}

/* What is left keeps its separators, which in a search path can stand for the working directory. */
void variable_drop_item(const char *variable, const char *name)
{
    const char *separators = strcmp(variable, "LD_PRELOAD") == 0 ? SEPARATORS : ":";
    const char *old = getenv(variable);
    AUTO_FREE char *list = old ? strdup(old) : NULL;
    for (char *item = list; item && *item;) {
        size_t length = strcspn(item, separators);
        char *next = item + length + (item[length] != '\0');
        if (!is_called(item, length, name)) {
            item = next;
            continue;
        }
        item -= !item[length] && item > list;
        memmove(item, next, strlen(next) + 1);
        (void)(*list ? setenv(variable, list, 1) : unsetenv(variable));
    }
}

int variable_add_item(const char *variable, const char *item)
{
    const char *old = getenv(variable);
    AUTO_FREE char *list = malloc((old ? strlen(old) : 0) + strlen(item) + 2);
    if (!list)
        return -ENOMEM;
    sprintf(list, "%s%s%s", old ? old : "", old && *old ? ":" : "", item);
    return setenv(variable, list, 1) < 0 ? -errno : 0;
}

/* Our library goes last, so that it sees paths as libc would, after another library has rewritten
 * them. An outer run's library is taken out, since two would each take the other's copies for
 * originals. So is an outer meter, behind which libhither.so could not tell who calls it. */
int library_preload(const char *path)
{
    variable_drop_item("LD_PRELOAD", path_last_name(path));
    variable_drop_item("LD_PRELOAD", METER_LIBRARY);
    return variable_add_item("LD_PRELOAD", path);
}

void library_unload_all(void)
{
    const char *auditors = getenv(AUDIT_VARIABLE);
    if (auditors && is_called(auditors, strlen(auditors), AUDIT_LIBRARY))
        variable_drop_item(TUNABLES_VARIABLE, AUDIT_TUNABLE);
    variable_drop_item(AUDIT_VARIABLE, AUDIT_LIBRARY);
    variable_drop_item("LD_PRELOAD", RUN_LIBRARY);
    variable_drop_item("LD_PRELOAD", METER_LIBRARY);
    unsetenv(SHM_VARIABLE);
    unsetenv(METER_VARIABLE);
}

/* Until glibc had this function, an auditor slowed every call between libraries. It came with 2.35,
 * and some distributions have added it to older versions. */
static bool are_auditors_cheap(void)
{
    return dlsym(RTLD_DEFAULT, "_dl_audit_preinit");
}

/* The user's own auditor or number of namespaces is left as it is. */
void library_add_auditor(void)
{
    char path[PATH_MAX];
    const char *old = getenv(AUDIT_VARIABLE);
    const char *tunables = getenv(TUNABLES_VARIABLE);
    if (old && *old && (strchr(old, ':') || !is_called(old, strlen(old), AUDIT_LIBRARY)))
        return;
    unsetenv(AUDIT_VARIABLE);
    bool has_room = tunables && strstr(tunables, AUDIT_TUNABLE);
    if (!are_auditors_cheap() || library_find(AUDIT_LIBRARY, path) < 0 ||
        strlen(path) >= LONGEST_AUDITOR ||
        (!has_room && tunables && strstr(tunables, NAMESPACES_TUNABLE)))
        return;
    if (has_room || variable_add_item(TUNABLES_VARIABLE, AUDIT_TUNABLE) == 0)
        (void)setenv(AUDIT_VARIABLE, path, 1);
}

void library_leave_outer_run(void)
{
    union {
        void *object;
        void (*function)(void);
    } detach = {getenv(SHM_VARIABLE) ? dlsym(RTLD_DEFAULT, "hither_detach") : NULL};
    if (detach.object)
        detach.function();
}
