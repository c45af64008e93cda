/* The exec that started this program, for repeating it so that the program's name stays the same.
 */
#pragma once

struct exec_call {
    const char *path;
    char *const *arguments;
};

/* `arguments` are the program's own, or NULL. The path is NULL if the exec cannot be repeated:
 * under valgrind or an emulator the process is not that program, and an exec would slip away from
 * them. */
struct exec_call exec_call_of_self(char *const *arguments);
