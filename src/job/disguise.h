/* For a forked child that must not be taken for its parent, nor keep its parent's files open. */
#pragma once

/* Replaces the name and the command line that ps and pkill see. The strings of argv are lost. */
void disguise_as(const char *name);

/* Closes every descriptor except `kept`. */
void close_all_but(int kept);

/* The same, but stdin, stdout and stderr stay too. */
void close_others_but(int kept);
