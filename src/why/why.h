/* `hither why`: where a job's time goes, and what to do about it. There are four stages.
 *
 * 1. Sample the job. A thread of the recorder calls the sampler every few milliseconds.
 *      recorder         runs the sampler, and saves drafts of the record meanwhile
 *      sampler          takes one sample, and says when the next is due
 *      sample_threads   finds the job's processes and threads
 *      sample_activity  finds what one thread is doing, and with which file
 *      sample_syscalls  says what a system call or a kernel wait channel means
 *      sample_paths     maps a path to its directory and mount
 *      sample_files     sums up what the job did to each file
 *      sample_search    finds the waits that go along a search path
 *      sample_overlap   finds the waits that hold nothing up
 *      sample_software  notes the job's libraries and environment variables
 *      sample_profile   finds the time that goes to a BLAS
 *      sample_node      follows the job's cgroups and the load on its CPUs
 *      sample_nfs       follows the counters of NFS mounts
 *      sample_time      adds the samples up to seconds
 *    Where it can be preloaded, the meter (shm/meter.h) also counts and times every file call.
 *
 * 2. Keep a record. It is all that the later stages see, so they can run anywhere and at any time.
 *      record           the figures, in a struct of fixed size
 *      record_file      its versioned JSON form
 *
 * 3. Apply rules. Each puts some of the seconds down to a cause, as a finding; see rules.h.
 *      rules_run        the order of the rules on one run, which share a time_pool
 *      rules_server     the storage is slow for every call
 *      rules_patterns   the job does one thing over and over
 *      rules_reads      why it waited to open, read and lock
 *      rules_writes     why it waited to write
 *      rules_numerics   it computes in a slow library
 *      rules_cpu        why it waited for CPUs
 *      rules_estimate   how long it would take under `hither run`
 *      rules_pair       why one run was slower than another
 *      rules_many       which of many runs lag, and whether they slow each other down
 *      rank_set         which rank holds a job up
 *      rules_ranks      the verdict on a job with ranks, if all were in sight
 *
 * 4. Report.
 *      report           ranks the findings and words the verdict; view/report.h prints it */
#pragma once

#include "why/record_file.h"
#include "why/recorder.h"
#include "why/report.h"
