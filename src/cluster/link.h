/* A child process that is spoken to in lines, and never waited for without a bound. It has a
 * process group of its own, so that Ctrl-C reaches only us. */
#pragma once

#include "util/strings.h"

#include <poll.h>
#include <sys/types.h>

enum { LINK_COMPLAINT = 400 };

struct link {
    pid_t pid; /* 0 once it is reaped */
    int status;
    int channel, errors; /* its stdin and stdout, and its stderr; -1 at their end */
    char *text;          /* what has come and was not taken yet */
    size_t length, taken, capacity;
    char complaint[LINK_COMPLAINT]; /* the end of its stderr */
};

/* `hidden` lists the starts of variables that it must not inherit, and ends with NULL; "!NAME"
 * keeps one. Returns 0 or a negative errno. */
int link_start(char *const *argv, const char *const *hidden, struct link *out);

/* Fills in two entries. */
void link_watch(const struct link *link, struct pollfd events[static 2]);

/* Takes in what has come, without waiting. */
void link_listen(struct link *link);

/* The next whole line, which is valid until the next link_listen; or NULL. */
char *link_line(struct link *link);

bool link_send(struct link *link, const char *line);

/* Ends its input, which asks it to end. */
void link_hang_up(struct link *link);

/* Whether it has ended and all its output has come. */
bool link_is_over(struct link *link);

/* The last thing that it said on stderr, or "". */
const char *link_last_words(struct link *link);

/* Kills it if need be. */
void link_close(struct link *link);

/* Runs a command to its end, and adds its lines to `lines`. False if it failed or took longer than
 * `seconds`, with the cause in `problem`. */
bool link_ask(char *const *argv, const char *const *hidden, double seconds,
              struct string_list *lines, char problem[static LINK_COMPLAINT]);
