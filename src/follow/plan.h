/* Following a job through srun and mpirun to its ranks. No port is opened:
 * all goes by the environment, which launchers pass on, and by shared storage.
 *
 * 1. `hither run`, `env` or `why` puts a plan into the job's environment. That process is the job's
 *    head.
 * 2. When the job starts a launcher, the preloaded library hands it over to `hither agent launch`
 *    (preload/hand_over.h). That starts it anew, with only libhither-rank.so preloaded (launch.h).
 * 3. That library hands each rank over to `hither agent rank`, which stays as the rank's parent.
 *    It records the rank, or has it served, or both.
 * 4. The ranks on one node share one run. The first starts a supervisor for it, which ends with the
 *    last (link.h).
 * 5. Supervisors and recorded ranks leave notes for the head (notes.h), which makes one summary or
 *    one report of them, and says whom it has not heard from (roll.h).
 *
 * The plan is a JSON object, whose texts are as json_bytes makes them. A head that runs inside
 * another sets its own keys and keeps the rest. */
#pragma once

#include "shm/launchers.h"

#include <jansson.h>

#define PLAN_VARIABLE "HITHER_PLAN"

/* If the ranks are to be served: the head's flags, its settings in the environment, and the working
 * directory that those are relative to. */
#define PLAN_OPTIONS "options"
#define PLAN_VARIABLES "variables"
#define PLAN_DIR "dir"

/* Then also the head's node and its state directory, and true if it has --write-back. */
#define PLAN_NODE "node"
#define PLAN_STATE "state"
#define PLAN_WRITES_BACK "writes_back"

/* The directories for notes, if a summary and if records are wanted. */
#define PLAN_SUMMARIES "summaries"
#define PLAN_RECORDS "records"

/* True if the ranks get the meter. */
#define PLAN_METER "meter"

/* The name of one start of a launcher, and its directory for uploads.h, if it needs one. */
#define PLAN_LAUNCH "launch"
#define PLAN_UPLOADS "uploads"

/* The plan in the environment, or an empty one. */
json_t *plan_read(void);

/* Puts it there, with what to look out for. Returns 0 or a negative errno. */
int plan_write(const json_t *plan, enum follow_stage stage);

/* What the environment says to look out for, or 0. */
enum follow_stage plan_stage(void);

/* Leaves the launchers that are started from now on unfollowed. */
void plan_drop(void);

/* These set a text and get one, which the caller frees. NULL stands for none. */
void plan_set(json_t *plan, const char *key, const char *text);
char *plan_get(const json_t *plan, const char *key);
