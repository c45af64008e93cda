#include "sys/proc.h"

#include "sys/attrs.h"
#include "sys/raw.h"
#include "sys/text.h"

#include <string.h>
#include <sys/mman.h>

int proc_open(pid_t pid, const char *name)
{
    char path[64] = "/proc/";
    char *end = path + strlen(path);
    end = pid ? put_decimal(end, (unsigned)pid) : stpcpy(end, "self");
    *end++ = '/';
    memcpy(end, name, strlen(name) + 1);
    return sys_open(path, O_RDONLY | O_CLOEXEC);
}

/* Returns the next line without its newline, or NULL at the end. Of a line that does not fit, it
 * returns the start and sets `is_cut`. */
static char *next_line(struct map_reader *reader)
{
    char *line = reader->put_back;
    reader->put_back = NULL;
    while (!line) {
        char *start = reader->buffer + reader->start;
        size_t held = reader->end - reader->start;
        char *newline = memchr(start, '\n', held);
        if (newline) {
            *newline = '\0';
            reader->start += (size_t)(newline + 1 - start);
            line = reader->is_cut ? NULL : start;
            reader->is_cut = false;
        } else if (held == reader->size) {
            start[held - 1] = '\0';
            reader->start = reader->end;
            line = reader->is_cut ? NULL : start;
            reader->is_cut = true;
        } else {
            memmove(reader->buffer, start, held);
            long got = SYS(SYS_read, reader->fd, reader->buffer + held, reader->size - held);
            reader->start = 0;
            reader->end = held + (got > 0 ? (size_t)got : 0);
            if (got <= 0)
                break;
        }
    }
    return line;
}

/* The other lines of smaps start with a capital letter. */
static bool starts_a_map(const char *line)
{
    return (*line >= '0' && *line <= '9') || (*line >= 'a' && *line <= 'f');
}

/* The line is "START-END rwxp OFFSET MAJOR:MINOR INODE    PATH". */
static bool parse_map(char *line, struct map_entry *out)
{
    static const char deleted[] = " (deleted)";
    const size_t deleted_length = sizeof deleted - 1;
    const char *at = line;
    out->start = take_hex(&at);
    out->end = take_hex(&at);
    if (strlen(at) < strlen("rwxp "))
        return false;
    out->protection = (at[0] == 'r' ? PROT_READ : 0) | (at[1] == 'w' ? PROT_WRITE : 0) |
                      (at[2] == 'x' ? PROT_EXEC : 0);
    out->sharing = at[3] == 's' ? MAP_SHARED : MAP_PRIVATE;
    at += strlen("rwxp ");
    out->offset = take_hex(&at);
    uint64_t major = take_hex(&at);
    out->dev = device_of(major, take_hex(&at));
    out->ino = take_decimal(&at);

    char *path = line + (at - line) + strspn(at, " ");
    size_t length = strlen(path);
    out->is_deleted =
        length > deleted_length && strcmp(path + length - deleted_length, deleted) == 0;
    if (out->is_deleted)
        path[length - deleted_length] = '\0';
    out->path = path;
    return true;
}

bool map_reader_next(struct map_reader *reader, struct map_entry *out)
{
    for (char *line; (line = next_line(reader));) {
        if (starts_a_map(line) && parse_map(line, out)) {
            if (reader->is_cut)
                out->path = "";
            return true;
        }
    }
    return false;
}

const char *map_reader_flags(struct map_reader *reader)
{
    static const char label[] = "VmFlags:";
    char *line;
    while ((line = next_line(reader)) && !starts_a_map(line))
        if (strncmp(line, label, strlen(label)) == 0)
            return line + strlen(label);
    reader->put_back = line;
    return "";
}

uint64_t own_pid_namespace(void)
{
    struct stat st = {0};
    (void)SYS(SYS_newfstatat, AT_FDCWD, "/proc/self/ns/pid", &st, 0);
    return st.st_ino;
}
