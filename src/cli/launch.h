/* What `run`, `why` and the agent share: running a job to its end, and keeping a record of it. A
 * function that returns a negative error has printed the reason. */
#pragma once

#include "settings/settings.h"
#include "why/recorder.h"

#include <limits.h>

/* A recorder and its file. If it is all zeros, nothing is recorded. */
struct recording {
    struct recorder *recorder;
    char file[PATH_MAX];   /* empty if the record is not saved */
    bool made_file;        /* it did not exist before */
    struct record *record; /* once the job has ended */
};

/* Prepares to record. `target` is a file, a directory to make one in, or NULL. */
int recording_begin(enum record_mode mode, char *const *command, const char *target,
                    struct recording *out);

/* Notes the settings that decide what `hither run` does, which must outlive the recording. */
void recording_add_settings(struct recording *recording, const struct settings *settings);

/* Preloads the meter into the job that is started next. */
void recording_add_meter(struct recording *recording);

/* Saves the record, if there is a file for it. */
int recording_save(struct recording *recording);

/* Frees the recorder. If no job was recorded, it removes a file that it made. */
void recording_end(struct recording *recording);

/* hither's own processes beside a job, and calls to make as the job starts and ends. Any member may
 * be zero. */
struct job_hooks {
    pid_t workers[MAX_EXCLUDED - 1];
    void (*before_exec)(void *context); /* in the child */
    void (*after_start)(void *context); /* while all signals are blocked */
    void (*after_end)(void *context, pid_t job, int status);
    void *context;
    const char *program; /* to run, if that is not the command's first word */
};

struct ending {
    int error;      /* a negative errno if the job could not be started */
    int status;     /* its wait status otherwise */
    usec_t term_at; /* when a SIGTERM last came, or 0 */
};

/* Starts the job, records it if there is a recorder, and waits for it. */
struct ending launch_and_wait(char *const *command, const struct job_hooks *hooks,
                              struct recording *recording);

/* Saves the record, or says why the job did not start. Returns the exit code. */
int launch_finish(const struct ending *ending, char *const *command, struct recording *recording);

/* Says why the program could not be started, and returns the exit code. */
int cannot_start(const char *program, int error);
