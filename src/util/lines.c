#include "util/lines.h"

#include "util/cleanup.h"
#include "util/files.h"
#include "util/text.h"

#include <ctype.h>
#include <fcntl.h>

struct lines lines_open(const char *path, unsigned mebibytes)
{
    static char too_large[48];
    size_t most = (size_t)mebibytes << 20;
    AUTO_CLOSE int fd = open(path, O_RDONLY | O_NOCTTY | O_CLOEXEC);
    struct lines lines = {.text = fd < 0 ? NULL : malloc(most + 1)};
    ssize_t length = lines.text ? read_fully(fd, lines.text, most + 1) : -errno;
    if (!lines.text || length < 0) {
        lines.error = (int)length;
        lines.problem = strerror(-lines.error);
    } else if ((size_t)length > most) {
        snprintf(too_large, sizeof too_large, "it is larger than %u MiB", mebibytes);
        lines.problem = too_large;
    } else {
        lines.end = lines.text + length;
        *lines.end = '\0';
        lines.next =
            lines.text + (starts_with(lines.text, BYTE_ORDER_MARK) ? strlen(BYTE_ORDER_MARK) : 0);
    }
    return lines;
}

void lines_close(struct lines *lines)
{
    free(lines->text);
    *lines = (struct lines){0};
}

char *lines_next(struct lines *lines)
{
    if (lines->problem || lines->next >= lines->end)
        return NULL;
    char *line = lines->next;
    char *end = strchrnul(line, '\n');
    bool has_nul = !*end && end < lines->end;
    *end = '\0';
    lines->next = end + 1;
    lines->number++;
    if (starts_with(line, BYTE_ORDER_MARK)) /* where two files were joined */
        line += strlen(BYTE_ORDER_MARK);
    line = trim(line);
    if (has_nul || strchr(line, '\r'))
        lines->problem = "not plain text; save the file as UTF-8 with LF or CRLF line ends";
    return lines->problem ? NULL : line;
}

char *trim(char *text)
{
    size_t length = strlen(text);
    while (length > 0 && isspace((unsigned char)text[length - 1]))
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

char *uncomment(char *text)
{
    char *mark = strpbrk(text, "#;");
    while (mark && mark > text && !isblank((unsigned char)mark[-1]))
        mark = strpbrk(mark + 1, "#;");
    if (mark)
        *mark = '\0';
    return trim(text);
}
