#include "writeback/modes.h"

#include <linux/limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/xattr.h>
#include <unistd.h>

#define DEFAULT_ACL "system.posix_acl_default"

/* The directory above gets it, since the job may remove its own and make it again. */
static void inherit_acl(const struct spool *spool)
{
    static char acl[XATTR_SIZE_MAX];
    char above[PATH_MAX];
    snprintf(above, sizeof above, "%s", spool->local);
    *strrchr(above, '/') = '\0';
    ssize_t size = getxattr(spool->order.destination, DEFAULT_ACL, acl, sizeof acl);
    if (size > 0 && setxattr(above, DEFAULT_ACL, acl, (size_t)size, 0) == 0 &&
        rmdir(spool->local) == 0)
        (void)mkdir(spool->local, 0777);
}

/* Under a private umask there is no telling a key that the job made 0600 from any other file, and
 * it must not be opened to others. */
void modes_prepare(struct spool *spool)
{
    struct stat st;
    struct order *order = &spool->order;
    order->umask = umask(0);
    umask(order->umask);
    if (!order->is_zip)
        inherit_acl(spool);
    if (stat(spool->local, &st) == 0 && st.st_mode & (S_IRWXG | S_IRWXO))
        order->usual_mode = st.st_mode & 0777;
}

bool mode_is_usual(const struct order *order, mode_t mode)
{
    if (S_ISDIR(mode))
        return order->usual_mode && (mode & 05777) == order->usual_mode;
    return order->usual_mode &&
           ((mode & 07777) == order->usual_mode || (mode & 07777) == (order->usual_mode & 0666));
}

mode_t mode_to_create(const struct order *order, mode_t mode)
{
    if (mode_is_usual(order, mode))
        return mode & 0111 ? 0777 : 0666;
    return S_ISDIR(mode) ? dir_first_mode(mode) : mode & 0777;
}
