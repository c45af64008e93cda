#include "preload/hand_over.h"

#include "shm/auditing.h"
#include "sys/exec_call.h"
#include "sys/raw.h"
#include "sys/segment.h"

#include <elf.h>
#include <errno.h>
#include <string.h>
#include <sys/auxv.h>
#include <unistd.h>

#define PRELOAD_PREFIX "LD_PRELOAD="
#define AUDIT_PREFIX AUDIT_VARIABLE "="

/* Whether a word asks a launcher for its help or its version. */
static bool is_query(const char *word)
{
    static const char queries[][sizeof "version"] = {"V", "h", "version", "help", "usage", "info"};
    for (size_t i = 0; *word == '-' && i < sizeof queries / sizeof *queries; i++)
        if (strcmp(word + 1 + (word[1] == '-'), queries[i]) == 0)
            return true;
    return false;
}

const struct launcher *launcher_of_self(char *const *arguments)
{
    const char *path = (const char *)getauxval(AT_EXECFN);
    const struct launcher *launcher = path ? launcher_at(path) : NULL;
    return launcher && arguments[0] && arguments[1] && !is_query(arguments[1]) ? launcher : NULL;
}

bool is_to_be_followed(const struct launcher *launcher)
{
    bool has_ranks = launcher && launcher->starts && launcher->starts != FOLLOW_LAUNCHERS;
    const char *value = has_ranks ? variable_value(FOLLOW_VARIABLE "=") : NULL;
    return value && *value == FOLLOW_LAUNCHERS;
}

static void stop_following(void)
{
    char *value = (char *)variable_value(FOLLOW_VARIABLE "=");
    if (value && *value)
        *value = FOLLOW_NOTHING;
}

static size_t count_of(char *const *words)
{
    size_t count = 0;
    while (words[count])
        count++;
    return count;
}

static const char *value_or_empty(const char *prefix)
{
    const char *value = variable_value(prefix);
    return value ? value : "";
}

/* An exec that succeeds cannot be taken back, and a node may have the command but lack a library
 * that it needs. So a child tries it first. */
static bool starts_here(const char *command, char *const *environment)
{
    int status = -1;
    long child = SYS(SYS_clone, SIGCHLD);
    if (child == 0) {
        sys_close(STDERR_FILENO);
        (void)SYS(SYS_execve, command, ((const char *[]){command, "agent", "check", NULL}),
                  environment);
        (void)SYS(SYS_exit_group, 1);
    }
    while (child > 0 && SYS(SYS_wait4, child, &status, 0, NULL) == -EINTR)
        continue;
    return status == 0;
}

/* Not inlined, so that no other program needs the stack that this takes. */
__attribute__((noinline)) static void exec_agent(const char *command, const char *verb,
                                                 struct exec_call call)
{
    char **environment = __builtin_alloca((count_of(environ) + 1) * sizeof *environment);
    char **end = environment;
    for (char **entry = environ; *entry; entry++)
        if (strncmp(*entry, PRELOAD_PREFIX, strlen(PRELOAD_PREFIX)) != 0 &&
            strncmp(*entry, AUDIT_PREFIX, strlen(AUDIT_PREFIX)) != 0)
            *end++ = *entry;
    *end = NULL;

    const char *first[] = {
        command,  "agent", verb, value_or_empty(PRELOAD_PREFIX), value_or_empty(AUDIT_PREFIX),
        call.path};
    size_t rest = (count_of(call.arguments) + 1) * sizeof *call.arguments;
    char *words = __builtin_alloca(sizeof first + rest);
    memcpy(words, (const void *)first, sizeof first);
    memcpy(words + sizeof first, (const void *)call.arguments, rest);
    if (starts_here(command, environment))
        (void)SYS(SYS_execve, command, words, environment);
}

/* In the agent, a path in /proc/self would lead to another program. */
void hand_over(const char *verb, char *const *arguments)
{
    const char *value = variable_value(FOLLOW_VARIABLE "=");
    struct exec_call call = exec_call_of_self(arguments);
    if (call.path && strncmp(call.path, "/proc/self/", strlen("/proc/self/")) != 0)
        exec_agent(value + 1, verb, call);
    stop_following();
}

void hand_over_launcher(const struct launcher *launcher, char *const *arguments)
{
    if (is_to_be_followed(launcher))
        hand_over("launch", arguments);
    else if (launcher && !launcher->starts)
        stop_following();
}
