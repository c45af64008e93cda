/* The words that reach hither on another node. */
#pragma once

#include "util/strings.h"

/* Adds those that start `hither agent` there. Its own arguments may follow. */
bool agent_words(struct string_list *words);

/* Adds those of an ssh that runs `argv` on `host`, with its words unchanged. */
bool ssh_words(const char *host, char *const *argv, struct string_list *words);
