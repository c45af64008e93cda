/* The uploader's life for a spool of --write-back, which uploader.c hands over to. */
#pragma once

#include "writeback/uploader.h"

/* The uploader's main function. */
void backlog_work(const struct uploader *uploader, enum uploader_mode mode);

/* As spool_count. */
void backlog_count(struct spool *spool, struct upload_status *status);
