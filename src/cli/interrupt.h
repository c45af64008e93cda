/* Ctrl-C, TERM and HUP as a request to stop, for commands that have to clean up first. */
#pragma once

#include <stdbool.h>

/* From a catch until the release, those signals are only noted. One that is ignored stays so. */
void interrupt_catch(void);
void interrupt_release(void);

/* Whether one has come since the process started. */
bool interrupt_came(void);

/* The latest signal that came, and how many have come. */
int interrupt_signal(void);
unsigned interrupt_count(void);

/* Dies of the signal that came, if one did, so that a calling shell knows. */
void interrupt_obey(void);
