#include "sys/exec_call.h"

#include "sys/attrs.h"
#include "sys/raw.h"

#include <elf.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

static const char program_link[] = "/proc/self/exe";

static bool is_program(const char *path)
{
    struct attrs program, other;
    return attrs_get(AT_FDCWD, program_link, STATX_CACHED, &program) == 0 &&
           attrs_get(AT_FDCWD, path, STATX_CACHED, &other) == 0 && same_inode(program.id, other.id);
}

struct exec_call exec_call_of_self(char *const *arguments)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    if (!arguments || !*arguments || !path)
        return (struct exec_call){0};
    if (is_program(path))
        return (struct exec_call){path, arguments};
    bool is_first_word = is_program(arguments[0]);
    if (!is_first_word && strncmp(path, "/dev/fd/", strlen("/dev/fd/")) != 0)
        return (struct exec_call){0};
    /* A script comes after its interpreter and that one's option. */
    for (size_t i = 1; getauxval(AT_BASE) && i <= 2 && arguments[i]; i++)
        if (strcmp(arguments[i], path) == 0 && SYS(SYS_faccessat, AT_FDCWD, path, X_OK) == 0)
            return (struct exec_call){path, arguments + i};
    return (struct exec_call){is_first_word ? arguments[0] : program_link, arguments};
}
