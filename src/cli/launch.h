/* What `run` and `why` share: seeing a job through, and keeping a record of it. */
#pragma once

#include "why/recorder.h"

#include <limits.h>

/* All zeros is no recording. */
struct recording {
    struct recorder *recorder;
    char file[PATH_MAX]; /* empty if the record is not saved */
    bool made_file;
    const struct record *record; /* once the job has ended */
};

/* `place` is a file, a directory to make one in, or NULL. False once it has said what is wrong. */
bool recording_begin(enum record_mode mode, char *const *command, const char *place,
                     struct recording *out);

/* Gets the meter into the job that is started next. */
void recording_add_meter(struct recording *recording);

/* False once it has said what is wrong. */
bool recording_save(struct recording *recording);

void recording_end(struct recording *recording);

/* What goes along with a job. Any of it may be zero. */
struct escort {
    pid_t helper, uploader;
    void (*before_exec)(void *context); /* in the child */
    void (*after_start)(void *context); /* while all signals are blocked */
    void (*after_end)(void *context, pid_t job, int status);
    void *context;
};

struct ending {
    int error;            /* a negative errno if the job could not be started */
    int status;           /* its wait status otherwise */
    double terminated_at; /* as job_wait gives it */
};

struct ending launch_and_wait(char *const *command, const struct escort *escort,
                              struct recording *recording);

/* Saves the record, or says why the job did not start. Returns the exit code. */
int launch_finish(const struct ending *ending, char *const *command, struct recording *recording);

/* Says so, and returns the exit code. */
int cannot_start(const char *program, int error);
