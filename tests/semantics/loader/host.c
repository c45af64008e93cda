/* host STEP...: loads libraries, and prints all that a program can learn about them.
 *
 *   open:PATH, probe:PATH, deep:PATH, apart:PATH   dlopen, with RTLD_NOLOAD or RTLD_DEEPBIND;
 * dlmopen call:NAME   calls a function of the last library, or of the program's own close closes
 * that library list        the objects, their maps, the open descriptors and the name of the
 * process sh:COMMAND  runs bash */
#include <dirent.h>
#include <dlfcn.h>
#include <limits.h>
#include <link.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static void *last;

/* Handles are told apart by the order in which they first came. */
static size_t number_of(void *handle)
{
    static void *seen[64];
    size_t i = 0;
    while (seen[i] && seen[i] != handle)
        i++;
    seen[i] = handle;
    return i;
}

static void opened(void *handle)
{
    char origin[PATH_MAX];
    struct link_map *object;
    const char *error = dlerror();
    last = handle;
    if (!handle)
        printf("not opened: %s\n", error ? error : "no error");
    else if (dlinfo(handle, RTLD_DI_ORIGIN, origin) == 0 &&
             dlinfo(handle, RTLD_DI_LINKMAP, &object) == 0)
        printf("handle %zu is %s in %s\n", number_of(handle), object->l_name, origin);
}

static void call(const char *name)
{
    Dl_info info;
    union {
        void *address;
        int (*function)(void);
    } symbol = {dlsym(last, name)};
    if (symbol.address && dladdr(symbol.address, &info))
        printf("%s gives %d from %s\n", name, symbol.function(), info.dli_fname);
    else
        printf("no %s\n", name);
}

static int print_object(struct dl_phdr_info *object, size_t size, void *context)
{
    (void)size, (void)context;
    if (strstr(object->dlpi_name, "piece"))
        printf("object %s\n", object->dlpi_name);
    return 0;
}

static void list(void)
{
    char line[2 * PATH_MAX];
    dl_iterate_phdr(print_object, NULL);
    fflush(stdout);
    FILE *maps = fopen("/proc/self/maps", "re");
    FILE *sorted = popen("sort", "we"); // NOLINT(cert-env33-c): the addresses vary
    while (fgets(line, sizeof line, maps))
        if (strstr(line, "piece") || strstr(line, "/copies-"))
            fprintf(sorted, "map%s", strchr(line, ' '));
    fclose(maps);
    pclose(sorted);
    DIR *descriptors = opendir("/proc/self/fd");
    for (struct dirent *entry; (entry = readdir(descriptors));)
        printf("%s ", entry->d_name);
    closedir(descriptors);
    FILE *name = fopen("/proc/self/comm", "re");
    printf("are open in %s", fgets(line, sizeof line, name));
    fclose(name);
}

static void run_shell(const char *command)
{
    int status = -1;
    pid_t child = fork();
    if (child == 0)
        _exit(execlp("bash", "bash", "-c", command, (char *)NULL));
    waitpid(child, &status, 0);
    printf("the shell ended with %d\n", status);
}

static const char *after(const char *step, const char *verb)
{
    return strncmp(step, verb, strlen(verb)) == 0 ? step + strlen(verb) : NULL;
}

int main(int count, char **steps)
{
    setlinebuf(stdout);
    for (int i = 1; i < count; i++) {
        const char *rest;
        if ((rest = after(steps[i], "open:")))
            opened(dlopen(rest, RTLD_NOW));
        else if ((rest = after(steps[i], "probe:")))
            opened(dlopen(rest, RTLD_NOW | RTLD_NOLOAD));
        else if ((rest = after(steps[i], "deep:")))
            opened(dlopen(rest, RTLD_NOW | RTLD_DEEPBIND));
        else if ((rest = after(steps[i], "apart:")))
            opened(dlmopen(LM_ID_NEWLM, rest, RTLD_NOW));
        else if ((rest = after(steps[i], "call:")))
            call(rest);
        else if (after(steps[i], "close"))
            printf("closed: %d\n", dlclose(last));
        else if (after(steps[i], "list"))
            list();
        else if ((rest = after(steps[i], "sh:")))
            run_shell(rest);
        else
            printf("argument %s\n", steps[i]);
    }
    return 0;
}
