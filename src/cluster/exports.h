/* A job may name its data by a mount of the very host that it is sent to. That host has the data at
 * the path that it exports, so the job is given that path. */
#pragma once

#include "cluster/hostlist.h"
#include "node/mounts.h"
#include "sys/path.h"

#include <jansson.h>

/* Where the server of a mount has a path. */
struct export
{
    char server[HOST_NAME], address[HOST_NAME]; /* the address may be empty */
    char mount[SHORT_PATH_MAX];                 /* the mount's point */
    char root[SHORT_PATH_MAX];                  /* the server's path for that */
    char path[SHORT_PATH_MAX]; /* both of these start at its home, unless they are absolute */
    bool has_mounts_below;
    bool is_read_only; /* the table does not show this of a bind mount */
};

/* Whether `path`, which is absolute and free of links, is on a mount of NFS or sshfs. */
bool export_find(const struct mounts *mounts, const char *path, struct export *out);

/* Makes its paths absolute, on the host that has this `home`. False if that cannot be done. */
bool export_from_home(struct export *export, const char *home);

/* An export without a server is null, and for that the second function returns false. */
json_t *export_json(const struct export *export);
bool export_parse(const json_t *json, struct export *out);

/* Whether two names are of one host. A user and a domain are ignored. */
bool export_names_match(const char *a, const char *b);

/* Whether this host has the name or the address of the export's server. */
bool export_is_ours(const struct export *export);
