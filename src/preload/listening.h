/* This process's part in what its run hears from outside; board/hearing.h has the rule. The calls
 * that can bring news report them through sightings.h and channels.h, or here. */
#pragma once

#include "board/hearing.h"
#include "preload/session.h"

/* Whether news would end any check. If not, there is no need to find out whether a call has brought
 * some, and a job that uses no cached file pays nothing for all this. */
bool listening(void);

/* The job has heard something from outside. */
void hear(void);

/* The thread has slept, or waited in vain, for this many microseconds. */
void slept(uint64_t length);

/* The job may have learnt what another process has done, inside the run or outside. Every wrapper
 * that can tell it so ends with this, or with a function that does. */
void sync_point(void);

/* The latest time that the run has, or may have, news from. It asks no server. */
uint64_t last_news(void);

/* Whether news has ended a check that began at `checked`. This may ask the server about doubts. */
bool has_heard_since(uint64_t checked);

/* From now on this process may hear things that no wrapper sees. */
void go_deaf(void);

/* The same between these two, which may nest. The caller says what was heard, before the second. */
void deaf_call_begin(void);
void deaf_call_end(void);

/* For the start of a program, and for the child of a fork. */
void listening_start(void);
