#include "step.h"

#include "maps.h"
#include "registers.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { UNTOUCHED = EDOM }; /* no file operation sets this errno */

const char *tree_root, *meeting_dir;

static _Noreturn void malformed(const char *text)
{
    fprintf(stderr, "interpreter: malformed step: %s\n", text);
    _exit(2);
}

static const struct operation *operation_of(const char *text)
{
    static const struct operation *const families[] = {
        descriptor_operations, transfer_operations, stream_operations,       map_operations,
        name_operations,       listing_operations,  attribute_operations,    lock_operations,
        thread_operations,     command_operations,  notification_operations, NULL,
    };
    size_t length = strcspn(text, " ");
    for (size_t i = 0; families[i]; i++)
        for (const struct operation *known = families[i]; known->name; known++)
            if (strlen(known->name) == length && strncmp(known->name, text, length) == 0)
                return known;
    malformed(text);
}

static int parse_register(const char *token)
{
    if (token[0] < '0' || token[0] >= '0' + REGISTERS)
        malformed(token);
    return token[0] - '0';
}

static void parse_path(const char *token, struct path *path)
{
    path->dirfd = AT_FDCWD;
    if (token[0] == '#') {
        snprintf(path->text, PATH_MAX, "/proc/self/fd/%d", register_fd(parse_register(token + 1)));
    } else if (token[1] == ':') {
        path->dirfd = register_fd(parse_register(token));
        snprintf(path->text, PATH_MAX, "%s", token + 2);
    } else {
        snprintf(path->text, PATH_MAX, "%s%s", token[0] == '/' ? tree_root : "", token);
    }
}

static void parse(const char *text, const char *operands, struct step *step)
{
    size_t registers = 0, paths = 0, numbers = 0;
    const char *rest = text + strcspn(text, " ");
    for (; *operands; operands++) {
        char token[256];
        int length;
        if (sscanf(rest, "%255s%n", token, &length) != 1)
            malformed(text);
        rest += length;
        if (*operands == 'r') {
            step->reg[registers] = parse_register(token);
            step->fd[registers] = register_fd(step->reg[registers]);
            registers++;
        } else if (*operands == 'p') {
            parse_path(token, &step->path[paths++]);
        } else if (*operands == 'n') {
            step->number[numbers] = strtol(token, NULL, 0);
            if (step->number[numbers++] > MAX_TRANSFER)
                malformed(text);
        } else {
            snprintf(step->word, sizeof step->word, "%.15s", token);
        }
    }
}

void step_run(const char *text)
{
    const struct operation *operation = operation_of(text);
    struct step step = {0};
    parse(text, operation->operands, &step);
    if (!(operation->traits & BUFFERED))
        registers_flush();

    errno = UNTOUCHED;
    long result = operation->perform(&step);
    int error = errno;
    /* To size a stream's buffer, libc asks for its file's attributes. On a file that has been
     * removed that may fail, and leave its errno behind a call that has succeeded. */
    FILE *stream = operation->traits & BUFFERED ? register_stream(step.reg[0]) : NULL;
    if (error == ESTALE && stream && result >= 0 && !ferror(stream))
        error = UNTOUCHED;
    if (error != UNTOUCHED)
        step_note(&step, "(%s)", strerror(error));
    dprintf(STDOUT_FILENO, "%s = %ld%s\n", text, result, step.detail);
    if (operation->traits & (IN_A_CHILD | FROM_OUTSIDE))
        avoid_exceptions(operation->traits, false);
}

static bool is_dir(int fd)
{
    struct stat st;
    return fstat(fd, &st) == 0 && S_ISDIR(st.st_mode);
}

void avoid_exceptions(unsigned traits, bool forked)
{
    if (traits & FROM_OUTSIDE)
        maps_drop();
    for (int reg = 0; reg < REGISTERS && traits & FROM_OUTSIDE; reg++)
        if (!is_dir(register_fd(reg)))
            register_set(reg, -1, NULL);
    for (int reg = 0; reg < REGISTERS && !forked; reg++)
        if (fcntl(register_fd(reg), F_GETFD) == FD_CLOEXEC &&
            (traits & REMOVES || (traits & WRITES && register_stream(reg))))
            register_set(reg, -1, NULL);
}

unsigned step_traits(const char *text)
{
    return operation_of(text)->traits;
}

bool step_is(const struct step *step, const char *word)
{
    return strcmp(step->word, word) == 0;
}

bool step_has(const struct step *step, char letter)
{
    return strchr(step->word, letter);
}

void step_note(struct step *step, const char *format, ...)
{
    size_t used = strlen(step->detail);
    va_list values;
    if (used + 2 > sizeof step->detail)
        return;
    step->detail[used++] = ' ';
    va_start(values, format);
    vsnprintf(step->detail + used, sizeof step->detail - used, format, values);
    va_end(values);
}

long step_note_bytes(struct step *step, const void *bytes, long count)
{
    if (count > 0)
        step_note(step, "bytes %016llx", (unsigned long long)digest(bytes, (size_t)count));
    return count;
}

uint64_t digest(const void *bytes, size_t count)
{
    uint64_t sum = count;
    for (size_t at = 0; at < count; at += sizeof sum) {
        uint64_t word = 0;
        if (count - at >= sizeof word)
            memcpy(&word, (const char *)bytes + at, sizeof word);
        else
            memcpy(&word, (const char *)bytes + at, count - at);
        sum = (sum ^ sum >> 29 ^ word) * UINT64_C(0x9e3779b97f4a7c15);
    }
    return sum;
}

char *scratch(void)
{
    static char bytes[MAX_TRANSFER + 1];
    return bytes;
}

char *filler(size_t count)
{
    char *bytes = scratch();
    for (size_t i = 0; i < count; i++)
        bytes[i] = (char)('a' + (count + i) % 23);
    return bytes;
}
