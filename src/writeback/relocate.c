#include "writeback/relocate.h"

#include "sys/numbers.h"
#include "sys/path.h"
#include "util/cleanup.h"
#include "util/text.h"
#include "writeback/entries.h"

#include <ctype.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <unistd.h>

enum { WINDOW = 64 * KIB, LOOK_BACK = 8, FIRST_BYTES = 256 };

bool bytes_name_local_dir(const struct spool *spool, const void *data, size_t size)
{
    return memmem(data, size, spool->id, SPOOL_ID);
}

bool names_local_dir(const struct spool *spool, int fd)
{
    char window[WINDOW];
    bool found = false;
    ssize_t got = WINDOW;
    for (off_t at = 0; !found && got == WINDOW; at += WINDOW - SPOOL_ID) {
        off_t data = lseek(fd, at, SEEK_DATA);
        if (data < 0 && errno == ENXIO)
            break;
        at = data > at ? data : at;
        got = pread(fd, window, WINDOW, at);
        found = got > 0 && bytes_name_local_dir(spool, window, (size_t)got);
    }
    (void)lseek(fd, 0, SEEK_SET);
    return found;
}

/* PDF, FITS and ar files may be all text, but rely on offsets or fixed widths. */
static bool has_fixed_layout(int fd)
{
    char start[16] = "";
    return pread(fd, start, sizeof start - 1, 0) < 0 || starts_with(start, "%PDF") ||
           starts_with(start, "SIMPLE  =") || starts_with(start, "!<arch>");
}

/* `missing` counts the bytes that the current UTF-8 character still needs. */
static bool is_text_byte(unsigned char byte, unsigned *missing)
{
    if (*missing)
        return --*missing, (byte & 0xc0) == 0x80;
    if (byte < 0x80)
        return byte >= ' ' || byte == '\033' || (byte >= '\a' && byte <= '\r');
    *missing = byte >= 0xf0 ? 3 : byte >= 0xe0 ? 2 : 1;
    return byte >= 0xc2 && byte <= 0xf4;
}

static bool is_text(int fd)
{
    unsigned char window[WINDOW];
    unsigned missing = 0;
    ssize_t got;
    for (off_t at = 0; (got = pread(fd, window, WINDOW, at)) > 0; at += got)
        for (ssize_t i = 0; i < got; i++)
            if (!is_text_byte(window[i], &missing))
                return false;
    return got == 0 && !has_fixed_layout(fd);
}

/* Whether the destination has characters that the job would have quoted or escaped, in ways that
 * only it knows. The last component is exempt: the local directory has that name too, and it was
 * found as it is. */
static bool needs_escapes(const char *destination)
{
    for (const char *at = destination; at < strrchr(destination, '/'); at++)
        if (isascii(*at) && !isalnum(*at) && !strchr("/._-+@=~", *at))
            return true;
    return !is_utf8(destination);
}

/* Whether what stands before a path of `length` bytes may be its length: in decimal, as PHP and
 * bencode write it, or as the one byte after a tag, as in protobuf. */
static bool follows_length(const char *start, const char *path, size_t length)
{
    const char *end = path - (path > start && path[-1] == '"');
    if (end > start && end[-1] == ':') {
        const char *digits = --end;
        while (digits > start && end - digits < 4 && isdigit((unsigned char)digits[-1]))
            digits--;
        if (digits < end && strtoul(digits, NULL, 10) >= length)
            return true;
    }
    return path - start >= 2 && (unsigned char)path[-1] >= length && path[-2] == '\n';
}

/* Each window starts LOOK_BACK bytes before `at`, for follows_length. Its end may hold the start of
 * a path, so that part is left for the next window. */
static int write_relocated(const struct spool *spool, int fd, FILE *out)
{
    char window[WINDOW];
    size_t length = strlen(spool->job_path);
    for (off_t at = 0;;) {
        off_t base = at > LOOK_BACK ? at - LOOK_BACK : 0;
        ssize_t got = pread(fd, window, WINDOW, base);
        if (got <= at - base)
            return got < 0 ? -errno : 0;
        const char *next = window + (at - base), *end = window + got;
        for (const char *path; (path = memmem(next, (size_t)(end - next), spool->job_path, length));
             next = path + length) {
            if (follows_length(window, path, length))
                return UPLOAD_NAMES_LOCAL;
            fwrite(next, 1, (size_t)(path - next), out);
            fputs(spool->config.spelling, out);
        }
        const char *safe = got < WINDOW ? end : end - length;
        if (next < safe)
            next += fwrite(next, 1, (size_t)(safe - next), out);
        if (ferror(out))
            return -errno;
        at = base + (next - window);
    }
}

int relocate_text(const struct spool *spool, int fd)
{
    if (needs_escapes(spool->config.spelling) || !is_text(fd))
        return UPLOAD_NAMES_LOCAL;
    AUTO_CLOSE int copy = spool_open_nameless(spool);
    if (copy < 0)
        return copy;
    int second = dup(copy);
    FILE *out = stream_of(second, "w");
    if (!out)
        return second < 0 ? -errno : -ENOMEM;
    int error = write_relocated(spool, fd, out);
    if (fclose(out) != 0 && !error)
        error = -errno;
    if (!error && names_local_dir(spool, copy))
        error = UPLOAD_NAMES_LOCAL;
    return error ? error : take_fd(&copy);
}

/* What follows the checksum in a line "HEX  NAME" or "HEX *NAME"; NULL for any other line. */
static char *listed_name(char *line)
{
    enum { SHORTEST = 32 };
    size_t digits = strspn(line, "0123456789abcdef");
    if (digits < SHORTEST || line[digits] != ' ' ||
        (line[digits + 1] != ' ' && line[digits + 1] != '*'))
        return NULL;
    line[strcspn(line, "\n")] = '\0';
    return line + digits + 2;
}

static bool will_be_relocated(const struct spool *spool, int dir, const char *path)
{
    struct stat st;
    if (fstatat(dir, path, &st, 0) < 0 || !S_ISREG(st.st_mode))
        return false;
    AUTO_CLOSE int fd = openat(dir, path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
    char start[FIRST_BYTES];
    ssize_t got = fd < 0 ? -1 : pread(fd, start, sizeof start, 0);
    return got > 0 && !memchr(start, 0, (size_t)got) && names_local_dir(spool, fd);
}

/* A relative name in the list may start from the list's own directory or from the top. */
bool sums_relocated_file(const struct spool *spool, int dir, const char *path, int fd)
{
    char line[2 * PATH_MAX] = "", beside[3 * PATH_MAX];
    if (pread(fd, line, FIRST_BYTES, 0) < 0 || !listed_name(line))
        return false;
    AUTO_FCLOSE FILE *list = stream_of(file_open(dir, path), "r");
    bool found = false;
    while (list && !found && fgets(line, sizeof line, list)) {
        const char *name = listed_name(line);
        if (!name || (*name == '/' && !path_below(name, spool->job_path)))
            continue;
        snprintf(beside, sizeof beside, "%.*s%s", (int)(basename(path) - path), path, name);
        found = will_be_relocated(spool, dir, name) ||
                (basename(path) != path && will_be_relocated(spool, dir, beside));
    }
    return found;
}

/* `ln -sr` makes relative links from where the local directory is. One that climbs out of the spool
 * to something that exists would lead elsewhere from the destination, so it becomes absolute. */
static int make_absolute(const struct spool *spool, int dir, const char *path,
                         char target[static PATH_MAX])
{
    char place[2 * PATH_MAX];
    const char *rest = target;
    snprintf(place, sizeof place, "%s/%s", spool->job_path, path);
    *strrchr(place, '/') = '\0';
    for (; starts_with(rest, "../") && *place; rest += strlen("../"))
        *strrchr(place, '/') = '\0';
    if (strstr(place, spool->id) || faccessat(dir, path, F_OK, 0) < 0)
        return 0;
    size_t length = strlen(place);
    snprintf(place + length, sizeof place - length, "/%s", rest);
    return format_path(target, "%s", place);
}

int link_moved(int dir, const char *path, const char *from, const char *to,
               char out[static PATH_MAX])
{
    char target[PATH_MAX] = "";
    if (readlinkat(dir, path, target, sizeof target - 1) < 0)
        return -errno;
    const char *rest = path_below(target, from);
    return format_path(out, "%s%s", rest ? to : "", rest ? rest : target);
}

int relocate_link(const struct spool *spool, int dir, const char *path, char out[static PATH_MAX])
{
    int error = link_moved(dir, path, spool->job_path, spool->config.destination, out);
    if (!error && starts_with(out, "../"))
        error = make_absolute(spool, dir, path, out);
    return !error && strstr(out, spool->id) ? UPLOAD_NAMES_LOCAL : error;
}
