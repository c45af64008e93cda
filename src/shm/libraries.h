/* The file names of the libraries that hither loads into a job. They lie in PREFIX/lib. */
#pragma once

#define RUN_LIBRARY "libhither.so"
#define AUDIT_LIBRARY "libhither-audit.so"
#define METER_LIBRARY "libhither-meter.so"
#define RANK_LIBRARY "libhither-rank.so"
