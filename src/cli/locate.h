/* What `where` and `submit` share: finding out who holds some data. */
#pragma once

#include "cluster/fleet.h"
#include "cluster/holders.h"
#include "settings/settings.h"

/* Asks the nodes of `choice` for their notes, and saves those. Returns what remote_run does. */
json_t *locate_refresh(const struct settings *settings, const struct fleet_choice *choice);

/* From the saved notes, and from `answers` of locate_refresh, which may be NULL. False once it has
 * said what is wrong. */
bool locate(const struct settings *settings, const struct string_list *paths, const json_t *answers,
            struct holders *out);
