#include "why/channels.h"

#include "node/kernel.h"

#include <string.h>

/* Parts of names, which change between kernels. The first match counts. */
static const struct {
    enum channel channel;
    const char *const *parts;
} table[] = {
    {CHANNEL_PIPE, (const char *const[]){"pipe_", "fifo_", "wait_for_partner", NULL}},
    {CHANNEL_IDLE,
     (const char *const[]){"futex",      "nanosleep",   "do_wait",      "kernel_wait", "poll",
                           "select",     "sigsuspend",  "sigtimedwait", "signal",      "pause",
                           "ptrace",     "unix_",       "sk_wait",      "skb_wait",    "inet_",
                           "wait_woken", "tty_",        "eventfd",      "_clone",      "do_fork",
                           "dev_read",   "dev_do_read", "do_exit",      NULL}},
    {CHANNEL_LOCK, (const char *const[]){"setlk", "flock", "locks_lock", "nlmclnt", NULL}},
    {CHANNEL_PAGE, (const char *const[]){"folio_", "on_page", "lock_page", "filemap_", NULL}},
    {CHANNEL_SERVER,
     (const char *const[]){"request_wait_answer", "fuse_", "rpc_", "nfs", "ceph_", "ptlrpc",
                           "cl_sync_io", "osc_", "ldlm_", "cxi", "wait_for_response", "p9_", NULL}},
};

enum channel channel_of(pid_t pid, pid_t tid)
{
    char name[128];
    (void)kernel_read(name, sizeof name, "/proc/%d/task/%d/wchan", pid, tid);
    for (size_t i = 0; i < sizeof table / sizeof *table; i++)
        for (const char *const *part = table[i].parts; *part; part++)
            if (strstr(name, *part))
                return table[i].channel;
    return CHANNEL_UNKNOWN;
}
