/* Makes a record of a job while it runs, in threads of this process. It saves drafts now and then,
 * so that a kill loses little. */
#pragma once

#include "fetch/scope.h"
#include "why/sample_threads.h"

struct recorder;

/* Call it before the job starts. Unless `mode` is MODE_ATTACHED, this process adopts the job's
 * orphans from now on, since the kernel may show it only its descendants. `file` may be NULL, and
 * must outlive the recorder. Returns 0 or a negative errno, as when the file cannot be written. */
int recorder_create(enum record_mode mode, const char *command, const char *file,
                    struct recorder **out);

/* Makes the meter, and names it in this process's environment. Returns 0 or a negative errno. */
int recorder_add_meter(struct recorder *recorder);

/* Tells it the settings of `hither run`: the rules on which files are cached, which must outlive
 * it, and the flags of the outlook. */
void recorder_set_run(struct recorder *recorder, struct scope_rules rules,
                      struct record_outlook outlook);

/* Starts to sample `job`. `excluded` is NULL, or has this process's other children and zeros. */
void recorder_start(struct recorder *recorder, pid_t job, const pid_t excluded[MAX_EXCLUDED]);

/* Stops sampling, and returns the record, which lasts as long as the recorder. `exit_status` is -1
 * if it is not known. */
struct record *recorder_stop(struct recorder *recorder, int exit_status);

/* Does both for a job that is already running. It stops after `duration`, when the job ends, or at
 * SIGINT or SIGTERM. */
struct record *recorder_attach(struct recorder *recorder, pid_t job, usec_t duration);

/* Completes that record with what `hither run` would have to work with. If the job waited much for
 * remote files, it measures how fast their storage delivers to parallel readers, which takes a
 * hundredth of the job's time. */
void recorder_add_outlook(struct recorder *recorder, uint64_t cache_room);

/* Saves that record, if there is a file. Returns 0 or a negative errno. */
int recorder_save(struct recorder *recorder);

/* Frees it, unless it is NULL. One that was started must have been stopped. */
void recorder_free(struct recorder *recorder);
