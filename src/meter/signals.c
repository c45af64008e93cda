/* The meter times no signal. These wrappers only give a rank its process group. */
#include "preload/rank_group.h"
#include "preload/wrap.h"

WRAPPER(int, kill, pid_t pid, int number)
{
    return PASS(kill, (target_meant(pid), number), SYS(SYS_kill, pid, number));
}

WRAPPER(int, killpg, pid_t group, int number)
{
    return NEXT(killpg)(group_meant(group), number);
}
