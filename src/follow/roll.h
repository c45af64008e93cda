/* The roll of a job's ranks: which its launchers were to start, and which have been heard from. */
#pragma once

#include "follow/identity.h"
#include "why/record.h"

#include <jansson.h>

/* These make the entries of a roll, for a launcher that has been started and for ranks on this
 * node. The second takes over `numbers`, which is an array of theirs. */
json_t *roll_entry_of_launch(const char *launch, const char *launcher);
json_t *roll_entry_of_ranks(const char *launch, const struct rank *any, json_t *numbers);

/* An entry's launch, its node, which is NULL for one of a launcher, and its first rank. */
const char *roll_entry_launch(const json_t *entry);
const char *roll_entry_node(const json_t *entry);
uint64_t roll_entry_rank(const json_t *entry);

/* Adds an entry to `roll`, which starts as an empty object. */
void roll_add(json_t *roll, const json_t *entry);

/* Counts the roll up. */
void roll_call(json_t *roll, struct attendance *out);
