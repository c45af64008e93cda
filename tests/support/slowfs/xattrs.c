/* Extended attributes: the user's pass through, and one more holds the counters. */
#include "backing.h"
#include "faults.h"
#include "network.h"
#include "operations.h"

#include <limits.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>

struct full_path {
    char text[PATH_MAX];
};

/* The xattr calls have no form that takes a directory's descriptor. */
static struct full_path in_backing(const char *path)
{
    struct full_path full;
    snprintf(full.text, sizeof full.text, "/proc/self/fd/%d/%s", backing_root, backing_name(path));
    return full;
}

/* The kernel asks for security.capability at every write, which must not count as a request. */
static bool is_users(const char *name)
{
    return strncmp(name, "user.", strlen("user.")) == 0;
}

static int get_counters(char *value, size_t size)
{
    char network[384];
    char text[512];
    network_describe(network, sizeof network);
    int length = snprintf(text, sizeof text, "%s faults=%u", network, faults_count());

    /* The counters may gain digits between the question about their size and the read. */
    if (size == 0)
        return (int)sizeof text;
    if (size < (size_t)length)
        return -ERANGE;
    memcpy(value, text, (size_t)length);
    return length;
}

static int fs_getxattr(const char *path, const char *name, char *value, size_t size)
{
    if (strcmp(name, "user.slowfs.stats") == 0)
        return get_counters(value, size);
    if (!is_users(name))
        return -ENODATA;
    network_round_trip(LOOKUP, 0);
    return result(lgetxattr(in_backing(path).text, name, value, size));
}

static int fs_listxattr(const char *path, char *names, size_t size)
{
    network_round_trip(LOOKUP, 0);
    return result(llistxattr(in_backing(path).text, names, size));
}

static int fs_setxattr(const char *path, const char *name, const char *value, size_t size,
                       int flags)
{
    if (!is_users(name))
        return -ENOTSUP;
    network_round_trip(CHANGE, 0);
    return result(lsetxattr(in_backing(path).text, name, value, size, flags));
}

static int fs_removexattr(const char *path, const char *name)
{
    if (!is_users(name))
        return -ENODATA;
    network_round_trip(CHANGE, 0);
    return result(lremovexattr(in_backing(path).text, name));
}

void add_xattrs(struct fuse_operations *operations)
{
    operations->getxattr = fs_getxattr;
    operations->listxattr = fs_listxattr;
    operations->setxattr = fs_setxattr;
    operations->removexattr = fs_removexattr;
}
