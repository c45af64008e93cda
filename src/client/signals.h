/* Signals. One from outside the process is external input, so the library installs a relay in place
 * of each handler of the program's. The relay notes the input and calls the handler. The program
 * never sees the relays, nor the library's own handler for MAPPERS_SIGNAL. */
#pragma once

#include <signal.h>
#include <stdbool.h>

typedef void plain_handler(int);
typedef int sigaction_function(int, const struct sigaction *, struct sigaction *);
typedef plain_handler *signal_function(int, plain_handler *);

/* These do the work of sigaction, and of signal and its variants. `next` is libc's function, and
 * they return what that does. */
int signal_set_action(sigaction_function *next, int number, const struct sigaction *action,
                      struct sigaction *old);
plain_handler *signal_set_handler(signal_function *next, int number, plain_handler *handler);

/* Whether this signal may come from outside the run. */
bool signal_is_external(int number);

/* Installs the library's handler for MAPPERS_SIGNAL, unless the program handles or ignores that
 * signal. Returns whether it is installed. */
bool signal_borrow(void);
