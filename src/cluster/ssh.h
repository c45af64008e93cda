/* What submitting a job needs of ssh, beside scheduler_ssh. */
#pragma once

#include "cluster/cluster.h"

/* Adds the words that run `command` on a host. */
void ssh_add_command(struct args *args, const char *host, const struct args *command);

/* Whether the command of such words is within Linux's limit for one argument. */
bool ssh_command_fits(const struct args *args);

/* Whether a node that could not be reached is up, and may accept another try. */
bool ssh_was_turned_away(const struct cluster_node *node);
