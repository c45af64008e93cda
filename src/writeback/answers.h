/* The uploader's answers to a job with --write-back (shm/requests.h). When in doubt, the answer is
 * that the call must wait for a drain and go to the storage. That keeps the table small, and every
 * unusual program right. */
#pragma once

#include "shm/requests.h"
#include "writeback/backlog.h"

/* Fills in the reply, and returns a descriptor for the caller to send and close, or -1. The
 * backlog's lock must be held. `umask` is the uploader's own. */
int answer_request(struct backlog *backlog, const struct request *request, mode_t umask,
                   struct reply *reply);

/* A change has arrived, so what the library has found at its path may be out of date. */
void backlog_note_arrival(struct backlog *backlog, const struct pending *pending);
