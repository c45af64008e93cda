/* slowfs shows a local directory as a network file system would: every request costs a round trip,
 * one stream is slower than the link, and the server has a limited number of slots.
 *
 * As on NFS or CephFS, names and attributes are cached (for 1 s), and a file's pages survive a
 * reopen while its size and mtime are unchanged. Writing or locking in the backing directory is
 * another node's doing. `getfattr -n user.slowfs.stats MOUNTPOINT` gives the requests served.
 *
 *   network     what a request costs, and the counters
 *   faults      requests that fail or hang on demand
 *   backing     the directory behind the mount
 *   reading, changing, locking, xattrs     the operations
 */
#include "backing.h"
#include "faults.h"
#include "network.h"
#include "operations.h"

#include <fcntl.h>
#include <linux/fuse.h>
#include <pthread.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/syscall.h>
#include <sys/uio.h>
#include <unistd.h>

static const char usage[] =
    "usage: slowfs BACKING MOUNTPOINT [-f] [-o OPTION,...]\n"
    "  rtt_us=2000 stream_mbs=100 link_mbs=1000 slots=64    the network and the server\n"
    "  cache_s=1         how long the client keeps names and attributes\n"
    "  block_size=N      what st_blksize reports: a power of two\n"
    "  subtype=NAME      pass for the type fuse.NAME\n"
    "  no_ctime          report the mtime as the ctime, as object stores do\n"
    "  no_rename, no_dir_rename    refuse those, and hard links, as object stores do\n"
    "  faults=FILE       an absolute path to rules for requests that fail or hang\n"
    "  log=FILE          gets a line for each read: direct or paged, offset, bytes, path\n"
    "  owner=PID         unmount when that process is gone\n";

struct options {
    struct network_model network;
    unsigned block_size, cache_s, no_ctime;
    char *faults, *log;
    pid_t owner;
    enum renames renames;
};

/* Kernel network clients look up many names of one directory at once. libfuse before 3.17 never
 * asks the kernel for that, so the flag is added to its first reply, the one to FUSE_INIT. */
ssize_t writev(int fd, const struct iovec *parts, int count)
{
    static atomic_flag replied = ATOMIC_FLAG_INIT;

    if (count == 2 && !atomic_flag_test_and_set(&replied))
        ((struct fuse_init_out *)parts[1].iov_base)->flags |= FUSE_PARALLEL_DIROPS;
    return syscall(SYS_writev, fd, parts, count);
}

/* A test that is killed has no teardown, and would leave its mount behind. */
static void *end_with_owner(void *argument)
{
    const struct options *options = argument;
    while (kill(options->owner, 0) == 0)
        sleep(1);
    kill(getpid(), SIGTERM);
    return NULL;
}

static void *fs_init(struct fuse_conn_info *connection, struct fuse_config *config)
{
    struct options *options = fuse_get_context()->private_data;
    connection->max_background = 256;
    connection->congestion_threshold = 256;
    connection->want &= ~(unsigned)(FUSE_CAP_READDIRPLUS_AUTO | FUSE_CAP_AUTO_INVAL_DATA);
    config->use_ino = 1;
    config->auto_cache = 1;
    config->ac_attr_timeout_set = 1;
    config->ac_attr_timeout = 0;
    config->hard_remove = 1;
    config->nullpath_ok = 1;
    config->entry_timeout = config->attr_timeout = config->negative_timeout = options->cache_s;

    /* Only now, since threads do not survive becoming a daemon. */
    pthread_t watcher;
    if (options->owner && pthread_create(&watcher, NULL, end_with_owner, options) == 0)
        pthread_detach(watcher);
    return NULL;
}

static bool may_allow_others(void)
{
    if (geteuid() == 0)
        return true;
    FILE *conf = fopen("/etc/fuse.conf", "re");
    if (!conf)
        return false;

    char line[256];
    bool allowed = false;
    while (!allowed && fgets(line, sizeof line, conf))
        allowed = strcmp(line, "user_allow_other\n") == 0;
    fclose(conf);
    return allowed;
}

static void add_mount_options(struct fuse_args *args)
{
    fuse_opt_insert_arg(args, 1, "-osubtype=slowfs,default_permissions");
    /* Threads have had a limit, of 10 by default, since libfuse 3.12. */
    fuse_opt_add_arg(args, fuse_version() >= 312 ? "-omax_threads=256" : "-omax_idle_threads=256");
    if (may_allow_others())
        fuse_opt_add_arg(args, "-oallow_other");
}

static bool parse_options(struct fuse_args *args, struct options *options)
{
    static const struct fuse_opt known[] = {
        {"rtt_us=%u", offsetof(struct options, network.rtt_us), 0},
        {"stream_mbs=%u", offsetof(struct options, network.stream_mbs), 0},
        {"link_mbs=%u", offsetof(struct options, network.link_mbs), 0},
        {"slots=%u", offsetof(struct options, network.slots), 0},
        {"block_size=%u", offsetof(struct options, block_size), 0},
        {"cache_s=%u", offsetof(struct options, cache_s), 0},
        {"no_ctime", offsetof(struct options, no_ctime), 1},
        {"faults=%s", offsetof(struct options, faults), 0},
        {"log=%s", offsetof(struct options, log), 0},
        {"owner=%d", offsetof(struct options, owner), 0},
        {"no_rename", offsetof(struct options, renames), RENAMES_NONE},
        {"no_dir_rename", offsetof(struct options, renames), RENAMES_FILES},
        FUSE_OPT_END,
    };
    *options = (struct options){
        .network = {.rtt_us = 2000, .stream_mbs = 100, .link_mbs = 1000, .slots = 64},
        .cache_s = 1,
    };
    return fuse_opt_parse(args, options, known, NULL) == 0 && options->network.stream_mbs &&
           options->network.link_mbs && options->network.slots;
}

/* Every file that any client has open costs a descriptor here. */
static void raise_file_limit(void)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_NOFILE, &limit) == 0) {
        limit.rlim_cur = limit.rlim_max;
        setrlimit(RLIMIT_NOFILE, &limit);
    }
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs(usage, stderr);
        return 2;
    }
    backing_root = open(argv[1], O_RDONLY | O_DIRECTORY);
    if (backing_root < 0) {
        perror(argv[1]);
        return 1;
    }

    argv[1] = argv[0]; /* the rest is for libfuse */
    struct fuse_args args = FUSE_ARGS_INIT(argc - 1, argv + 1);
    static struct options options;
    if (!parse_options(&args, &options)) {
        fputs(usage, stderr);
        return 2;
    }
    if (options.log && log_reads_to(options.log) < 0) {
        perror(options.log);
        return 1;
    }
    add_mount_options(&args);

    struct fuse_operations operations = {.init = fs_init};
    add_reading(&operations, options.block_size, options.no_ctime);
    add_changing(&operations, options.renames);
    add_locking(&operations);
    add_xattrs(&operations);

    network_start(&options.network);
    faults_use_rules(options.faults);
    raise_file_limit();
    umask(0);
    return fuse_main(args.argc, args.argv, &operations, &options);
}
