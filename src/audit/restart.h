/* Starting the program again, where having an auditor would harm it. None of its code has run yet.
 *
 * With an auditor, glibc fixes the size of static thread-local storage before it has seen the
 * program's libraries. Theirs then comes out of a small reserve, and a program that has much, as
 * with jemalloc or a sanitizer, would not start. shm/auditing.h has the room that a run adds. */
#pragma once

#include <stddef.h>

/* To be called first, while the environment is as the program was given it. */
void restart_prepare(void);

/* Counts the thread-local storage of a library that the program starts with. If there is no room
 * for that, the program is started again with more. */
void restart_unless_room_for(size_t bytes);

/* Starts the program again with no auditor. It returns if that cannot be done. */
void restart_without_auditor(void);
