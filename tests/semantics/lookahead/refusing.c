/* refusing seccomp|close_range|unshare COMMAND...: runs it as a kernel or a container would that
 * lacks that call. */
#include "programs/program.h"

#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <stddef.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

enum { NR_CLOSE_RANGE = 436 }; /* on all machines */

#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define FAIL(error) BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | (error))
#define ALLOW BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

static void install(struct sock_filter *program, unsigned short length)
{
    MUST(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
    MUST(prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &(struct sock_fprog){length, program}));
}

static void refuse(unsigned number, unsigned error)
{
    struct sock_filter program[] = {LOAD(nr), SKIP_UNLESS(number, 1), FAIL(error), ALLOW};
    install(program, COUNT(program));
}

static void refuse_seccomp(void)
{
    struct sock_filter program[] = {LOAD(nr),      SKIP_UNLESS(SYS_prctl, 3),
                                    LOAD(args[0]), SKIP_UNLESS(PR_SET_SECCOMP, 1),
                                    FAIL(EINVAL),  ALLOW};
    refuse(SYS_seccomp, ENOSYS);
    install(program, COUNT(program));
}

int main(int argc, char **argv)
{
    EXPECT(argc > 2);
    if (strcmp(argv[1], "seccomp") == 0) {
        refuse_seccomp();
    } else if (strcmp(argv[1], "close_range") == 0) {
        refuse(NR_CLOSE_RANGE, ENOSYS);
    } else {
        EXPECT(strcmp(argv[1], "unshare") == 0);
        refuse(SYS_unshare, EPERM);
    }
    return (int)MUST(execvp(argv[2], argv + 2));
}
