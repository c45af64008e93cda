/* Users' text as words of a shell command. */
#pragma once

#include "util/text.h"

#include <stdio.h>

/* Writes `word` so that any POSIX shell reads it back as one word, unchanged. */
void quote_word(const char *word, FILE *out);

/* The words of a list that ends with NULL, quoted and joined by spaces. The caller frees it. NULL
 * if memory runs out. */
char *quote_words(char *const *words);

/* One quoted word that is also safe to show. If that takes escapes, it is in the $'...' of bash,
 * ksh and zsh. */
struct shown show_word(const char *word);
