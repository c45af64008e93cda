/* Makes a record of a job while it runs, in threads of this process, and saves it now and then so
 * that a kill loses little. */
#pragma once

#include "why/tree.h"

struct recorder;

/* Call it before the job starts. Unless `mode` is MODE_ATTACHED, this process adopts the job's
 * orphans from now on, since the kernel may show it only its descendants. `file` may be NULL, and
 * must outlive the recorder. Returns 0, or a negative errno, as from a first try at saving. */
int recorder_create(enum record_mode mode, const char *command, const char *file,
                    struct recorder **out);

/* Makes the meter, and names it in this process's environment. Returns 0 or a negative errno. */
int recorder_add_meter(struct recorder *recorder);

/* Starts to watch `job`. `strangers` are this process's other children, or 0. */
void recorder_start(struct recorder *recorder, pid_t job, const pid_t strangers[TREE_STRANGERS]);

/* Whether some thread of the job is left. */
bool recorder_has_job(const struct recorder *recorder);

/* Ends the watch, and returns the record, which lasts as long as the recorder. `exit_status` is -1
 * if it is not known. */
const struct record *recorder_stop(struct recorder *recorder, int exit_status);

/* Saves that record, if there is a file. Returns 0 or a negative errno. */
int recorder_save(struct recorder *recorder);

void recorder_free(struct recorder *recorder);
