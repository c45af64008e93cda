/* What the library's destructor shares with the wrappers of stdio's writes. */
#pragma once

/* Before libc flushes all streams, which may announce what is pending. Returns 0, or the negative
 * errno that keeps that from arriving. */
int will_flush_all(void);
