#include "stage/list_reader.h"

#include "util/cleanup.h"
#include "util/text.h"

#include <search.h>
#include <sys/stat.h>
#include <unistd.h>

enum { MOST_PATHS = 16 * 1024 * 1024 };
enum { MOST_BLANKS = 1000 * 1000 }; /* entries in a row, as /dev/zero has without end */
enum { MOST_SEARCHES = 100 };       /* for the base, each of which asks the storage */

static const uint64_t most_bytes = UINT64_C(16) << 30;
static const char too_large[] = "the list is larger than 16 GiB";

int list_fail(const struct list_reader *reader, const char *problem)
{
    return reader->number
               ? error_set(reader->error, -EINVAL, "line %zu: %s", reader->number, problem)
               : error_set(reader->error, -EINVAL, "%s", problem);
}

static int check_stream(const struct list_reader *reader)
{
    if (ferror(reader->file))
        return error_set(reader->error, -EIO, "%s", strerror(errno));
    return reader->bytes > most_bytes ? list_fail(reader, too_large) : 0;
}

int list_open(FILE *file, struct list_paths *paths, struct error *error, struct list_reader **out)
{
    struct list_reader *reader = *out = calloc(1, sizeof *reader);
    struct stat st;
    if (!reader) {
        error_set(error, -ENOMEM, "%s", strerror(ENOMEM));
        return -ENOMEM;
    }
    reader->file = file;
    reader->paths = paths;
    reader->error = error;
    if (fstat(fileno(file), &st) == 0 && (uint64_t)st.st_size > most_bytes)
        return list_fail(reader, too_large);
    const char *head = reader->head;
    reader->head_length = fread(reader->head, 1, LIST_HEAD, file);
    if (starts_with(head, "\xff\xfe") || starts_with(head, "\xfe\xff"))
        return list_fail(reader, "it is in UTF-16; save it as UTF-8");
    if (starts_with(head, "\x1f\x8b"))
        return list_fail(reader, "it is compressed; give it through zcat and --from -");
    reader->at = starts_with(head, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0;
    reader->separator = !strchr(head, '\n') && strchr(head, '\r') ? '\r' : '\n';
    return check_stream(reader);
}

static int next_byte(struct list_reader *reader)
{
    return reader->at < reader->head_length ? (unsigned char)reader->head[reader->at++]
                                            : getc_unlocked(reader->file);
}

int list_next_line(struct list_reader *reader, char **line)
{
    size_t length = 0;
    int byte;
    reader->number++;
    while ((byte = next_byte(reader)) != EOF && byte != reader->separator && length < LIST_LINE - 1)
        reader->line[length++] = (char)byte;
    reader->line[length] = '\0';
    reader->blanks = length ? 0 : reader->blanks + 1;
    reader->bytes += length + 1;
    /* A byte order mark is also left where two files were joined. */
    *line =
        reader->line + (starts_with(reader->line, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    if (strlen(reader->line) < length || reader->blanks > MOST_BLANKS)
        return list_fail(reader, "it is not text");
    if (length == LIST_LINE - 1)
        return list_fail(reader, "it is longer than 16 KiB");
    int error = check_stream(reader);
    return error ? error : byte != EOF || length;
}

int list_next_bytes(struct list_reader *reader, void *bytes, size_t size)
{
    size_t held = reader->head_length - reader->at;
    size_t got = held < size ? held : size;
    memcpy(bytes, reader->head + reader->at, got);
    reader->at += got;
    got += fread((char *)bytes + got, 1, size - got, reader->file);
    reader->bytes += got;
    int error = check_stream(reader);
    return error ? error : got == size;
}

static void find_base(struct list_paths *paths, const char *path)
{
    char whole[LIST_PATH];
    snprintf(paths->base, sizeof paths->base, "%s/", paths->dir);
    paths->has_base = true;
    for (char *slash; access(path, F_OK) < 0 && (slash = strrchr(paths->base, '/'));
         *slash = '\0') {
        slash[1] = '\0';
        snprintf(whole, sizeof whole, "%s%s", paths->base, path);
        if (access(whole, F_OK) == 0)
            return;
    }
    *paths->base = '\0';
    paths->has_base = access(path, F_OK) == 0;
}

int list_by_text(const void *a, const void *b)
{
    return strcmp(a, b);
}

void list_resolve(struct list_paths *paths, const char *path, char whole[static LIST_PATH])
{
    if (*path != '/' && !paths->has_base && paths->distinct < MOST_SEARCHES &&
        !tfind(path, &paths->seen, list_by_text))
        find_base(paths, path);
    snprintf(whole, LIST_PATH, "%s%s", *path == '/' ? "" : paths->base, path);
}

int list_add(struct list_reader *reader, const char *path)
{
    struct list_paths *paths = reader->paths;
    struct string_list *out = paths->out;
    char whole[LIST_PATH];
    if (!*path)
        return 0;
    paths->named++;
    list_resolve(paths, path, whole);
    if (tfind(whole, &paths->seen, list_by_text))
        return 0;
    if (out->count >= MOST_PATHS)
        return list_fail(reader, "the list has over 16 million paths");
    if (!string_list_add(out, whole) ||
        !tsearch(out->items[out->count - 1], &paths->seen, list_by_text))
        return list_fail(reader, strerror(ENOMEM));
    paths->distinct++;
    return 0;
}

static void leave_text(void *text)
{
    (void)text;
}

void list_free_tree(void *tree)
{
    tdestroy(tree, leave_text);
}
