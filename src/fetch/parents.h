/* When a client's entry for a directory runs out, each thread that passes it asks the server again,
 * until the first answer is back. With dozens of threads at work in one tree, that would be a third
 * of all requests. */
#pragma once

/* Brings the directories above an absolute path into the client's cache. Of the threads that need
 * one of them, one asks and the others wait. */
void parents_look_up(const char *path);
