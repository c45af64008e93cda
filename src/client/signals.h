/* The library's own use of a signal. */
#pragma once

#include <stdbool.h>

/* Installs `handler`, unless the program handles or ignores that signal. Returns whether it is
 * installed. */
bool signal_borrow(int number, void (*handler)(int));
