/* How failures are reported.
 *
 * A function that can fail returns 0, a count or a descriptor if it succeeds, and a negative errno
 * if not. Where that number says too little, it also takes a struct error, and leaves a sentence
 * for the user in it. Only cli/ and view/ print. */
#pragma once

struct error {
    char text[1024]; /* users' text in it is raw, and is escaped when it is printed */
};

/* Writes the sentence, and returns `code`, which is a negative errno. */
int error_set(struct error *error, int code, const char *format, ...)
    __attribute__((format(printf, 3, 4)));
