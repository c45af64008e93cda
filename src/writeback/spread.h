/* Whether a job may write its output from other nodes, where a local directory is not. */
#pragma once

/* Returns why it may, as words such as "its allocation has several nodes", or NULL. A wrong yes
 * costs only speed. The text lasts until the next call. */
const char *spread_reason(char *const *command);

/* The nodes of the job's allocation: 0 if there is none, 1, or some greater number. */
long spread_count_nodes(void);
