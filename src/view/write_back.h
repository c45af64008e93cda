/* What `run`, `env` and `recover` say about --write-back. */
#pragma once

#include "writeback/spool.h"
#include "writeback/status.h"

/* Before the job starts: that a directory is written as without hither, that all are, and that the
 * spool will not outlast the job. `error` says why. */
void write_back_say_refused(const char *dir, int error);
void write_back_say_no_spool(int error);
void write_back_say_scratch(const struct spool *spool);

/* Warns of the status's error while the job runs. */
void write_back_say_trouble(const struct upload_status *status);

/* Says what has arrived. `waited` is the seconds since the job ended, or 0. */
void write_back_say_arrived(const struct spool *spool, const struct upload_status *status,
                            double waited);

/* Says which files `recover` has left out, if any. */
void write_back_say_unfinished(const struct upload_status *status);

/* Says why a job that ran for `elapsed` gained little, if it did. */
void write_back_say_waits(const struct write_back *shared, usec_t elapsed);

/* Says why not all has arrived, and how to finish the work. */
void write_back_say_undelivered(const struct spool *spool, const struct upload_status *status);

/* Says that the relay has not passed all of the standard output on. */
void write_back_say_diverted(void);
