/* Ctrl-C, TERM and HUP as a request to stop, for commands that have to clean up first. */
#pragma once

#include <stdbool.h>

void interrupt_catch(void);
void interrupt_release(void);

bool interrupt_came(void);

/* The latest that came, and how many have. */
int interrupt_signal(void);
unsigned interrupt_count(void);

/* Dies of the signal that came, if one did, so that a calling shell knows. */
void interrupt_obey(void);
