/* mincore would be simpler, but it answers truly only for files that the user may write. */
#include "sys/residence.h"

#include "sys/check.h"
#include "sys/clock.h"
#include "sys/numbers.h"
#include "sys/raw.h"

enum {
    LEAST_SIZE = 16 * MIB,
    SAMPLES = 64,
    SLOW_SAMPLE = 150, /* microseconds; some kernels count no sleeps */
    MOST_SLOW = 3,
};

bool may_be_resident(const struct attrs *attrs)
{
    return attrs->size >= LEAST_SIZE && attrs->blocks >= attrs->size / KIB;
}

/* The places differ each time, or the pages that earlier samples have read would pass for all. A
 * thread may sleep for other reasons too, so one sleep after the first sample is let pass. */
bool pages_are_resident(int fd, uint64_t size, uint64_t first)
{
    long sleeps = times_asleep();
    uint64_t stretch = size / SAMPLES;
    for (uint64_t sample = 0, slow = 0; sample <= SAMPLES; sample++) {
        usec_t began = time_now();
        uint64_t at = sample ? (sample - 1) * stretch + hash_mix(began, sample) % stretch : first;
        long got = SYS(SYS_pread64, fd, &(char){0}, 1, at);
        slow += time_now() - began >= SLOW_SAMPLE;
        if (got != 1 || slow > MOST_SLOW || times_asleep() > sleeps + (sample > 0))
            return false;
    }
    return true;
}
