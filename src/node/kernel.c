#include "node/kernel.h"

#include "util/cleanup.h"

#include <fcntl.h>
#include <limits.h>
#include <stdarg.h>
#include <unistd.h>

ssize_t kernel_read(char *text, size_t size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    text[0] = '\0';
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return -errno;
    size_t length = 0;
    ssize_t got;
    do /* a list comes nearly a page at a time, so a much shorter read was the last */
        got = read(fd, text + length, size - 1 - length);
    while (got > 0 && (length += (size_t)got) < size - 1 && got >= 2048);
    if (got < 0 && !length)
        return -errno;
    length -= length && text[length - 1] == '\n';
    text[length] = '\0';
    return (ssize_t)length;
}

ssize_t kernel_link(char *text, size_t size, const char *format, ...)
{
    char path[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(path, sizeof path, format, arguments);
    va_end(arguments);
    ssize_t length = readlink(path, text, size - 1);
    text[length > 0 ? length : 0] = '\0';
    return length < 0 ? -errno : length;
}

const char *kernel_value(const char *text, const char *key)
{
    size_t length = strlen(key);
    for (const char *at = text; (at = strstr(at, key)); at += length) {
        size_t gap = strspn(at + length, ": \t");
        if (gap && (at == text || at[-1] == '\n'))
            return at + length + gap;
    }
    return NULL;
}

uint64_t kernel_number(const char *text, const char *key)
{
    const char *value = kernel_value(text, key);
    return value ? strtoull(value, NULL, 10) : 0;
}

int kernel_task_stat(pid_t pid, pid_t tid, struct task_stat *out)
{
    /* The fields, as proc(5) counts them. */
    enum { PARENT = 4, FLAGS = 9, FAULTS = 12, USER = 14, SYSTEM = 15 };
    enum { REAPED_USER = 16, REAPED_SYSTEM = 17, BIRTH = 22, LAST = BIRTH };
    enum { FLAG_EXITING = 4 };
    char text[512];
    ssize_t length = tid ? kernel_read(text, sizeof text, "/proc/%d/task/%d/stat", pid, tid)
                         : kernel_read(text, sizeof text, "/proc/%d/stat", pid);
    char *name = strchr(text, '(');
    char *at = strrchr(text, ')'); /* the name may hold anything */
    if (!name || !at || strlen(at) < 4)
        return length < 0 ? (int)length : -ESRCH;
    *out = (struct task_stat){.state = at[2]};
    snprintf(out->name, sizeof out->name, "%.*s", (int)(at - name - 1), name + 1);
    uint64_t field[LAST + 1] = {0};
    at += 3;
    for (int i = PARENT; i <= LAST; i++)
        field[i] = strtoull(at, &at, 10);
    double tick = (double)sysconf(_SC_CLK_TCK);
    out->parent = (pid_t)field[PARENT];
    out->exiting = field[FLAGS] & FLAG_EXITING;
    out->major_faults = field[FAULTS];
    out->birth = field[BIRTH];
    out->user = (double)field[USER] / tick;
    out->system = (double)field[SYSTEM] / tick;
    out->reaped = (double)(field[REAPED_USER] + field[REAPED_SYSTEM]) / tick;
    return 0;
}
