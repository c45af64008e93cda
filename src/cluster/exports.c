#include "cluster/exports.h"

#include "node/fstypes.h"
#include "util/json.h"
#include "util/text.h"

#include <ifaddrs.h>
#include <netdb.h>
#include <strings.h>
#include <unistd.h>

static bool has_mounts_below(const struct mounts *mounts, const struct mount *mount)
{
    for (size_t i = 0; i < mounts_count(mounts); i++) {
        const char *rest = path_below(mounts_at(mounts, i)->point, mount->point);
        if (rest && *rest)
            return true;
    }
    return false;
}

/* Whether `dir` and `rest`, which is empty or starts with a slash, fit as one path. */
static bool join(char out[static SHORT_PATH_MAX], const char *dir, const char *rest)
{
    size_t length = strlen(dir);
    rest += strcmp(rest, "/") == 0;
    while (length > (*rest ? 0 : 1) && dir[length - 1] == '/')
        length--;
    return snprintf(out, SHORT_PATH_MAX, "%.*s%s", (int)length, dir, rest) < SHORT_PATH_MAX;
}

/* A source is like "host:/path", "[::1]:/path", "user@host:path" or "host:". */
bool export_find(const struct mounts *mounts, const char *path, struct export *out)
{
    const struct mount *mount = mounts_find(mounts, path);
    const char *type = mount ? fstype_name(mount) : "";
    *out = (struct export){.server = ""};
    if (!mount || (strcmp(type, "NFS") != 0 && strcmp(type, "sshfs") != 0) ||
        !fstype_server(mount, out->server, sizeof out->server))
        return false;
    const char *bracket = strchr(out->server, ':') ? strchr(mount->source, ']') : NULL;
    const char *colon = strchr(bracket ? bracket : mount->source, ':');
    const char *rest = path_below(path, mount->point);
    (void)mount_option(mount, "addr", out->address, sizeof out->address);
    out->has_mounts_below = has_mounts_below(mounts, mount);
    out->is_read_only = starts_with(mount->options, "ro");
    return colon && rest && join(out->root, colon[1] ? colon + 1 : ".", mount->root) &&
           join(out->path, out->root, rest) && join(out->mount, mount->point, "");
}

static bool from_home(char path[static SHORT_PATH_MAX], const char *home)
{
    char rest[SHORT_PATH_MAX + 1];
    const char *after_dot = path_below(path, ".");
    snprintf(rest, sizeof rest, "%s%s", after_dot ? "" : "/", after_dot ? after_dot : path);
    return *path == '/' || (home && *home == '/' && join(path, home, rest));
}

bool export_from_home(struct export *export, const char *home)
{
    return from_home(export->root, home) && from_home(export->path, home);
}

static json_t *pack_text(const char *text)
{
    return json_bytes(text, strlen(text));
}

json_t *export_json(const struct export *export)
{
    return !*export->server
               ? json_null()
               : json_pack("[ooooobb]", pack_text(export->server), pack_text(export->address),
                           pack_text(export->mount), pack_text(export->root),
                           pack_text(export->path), export->has_mounts_below, export->is_read_only);
}

static bool unpack_text(const json_t *array, size_t index, char *out, size_t size)
{
    AUTO_FREE char *text = json_bytes_value(json_array_get(array, index));
    return text && (size_t)snprintf(out, size, "%s", text) < size;
}

bool export_parse(const json_t *json, struct export *out)
{
    out->has_mounts_below = json_is_true(json_array_get(json, 5));
    out->is_read_only = json_is_true(json_array_get(json, 6));
    return unpack_text(json, 0, out->server, sizeof out->server) &&
           unpack_text(json, 1, out->address, sizeof out->address) &&
           unpack_text(json, 2, out->mount, sizeof out->mount) &&
           unpack_text(json, 3, out->root, sizeof out->root) &&
           unpack_text(json, 4, out->path, sizeof out->path);
}

bool export_names_match(const char *a, const char *b)
{
    a = strchr(a, '@') ? strchr(a, '@') + 1 : a;
    b = strchr(b, '@') ? strchr(b, '@') + 1 : b;
    size_t length = strspn(a, "0123456789.") == strlen(a) ? strlen(a) : strcspn(a, ".");
    return length && strncasecmp(a, b, length) == 0 && (!b[length] || b[length] == '.');
}

/* Every host has the addresses of the loopback device, so those name none. */
static bool has_address(const char *address)
{
    struct ifaddrs *all = NULL;
    bool is_found = false;
    if (starts_with(address, "127.") || strcmp(address, "::1") == 0 || getifaddrs(&all) < 0)
        return false;
    for (const struct ifaddrs *at = all; at && !is_found; at = at->ifa_next) {
        char text[NI_MAXHOST];
        bool is_six = at->ifa_addr && at->ifa_addr->sa_family == AF_INET6;
        socklen_t size = is_six ? sizeof(struct sockaddr_in6) : sizeof(struct sockaddr_in);
        is_found = at->ifa_addr &&
                   !getnameinfo(at->ifa_addr, size, text, sizeof text, NULL, 0, NI_NUMERICHOST) &&
                   strcmp(text, address) == 0;
    }
    freeifaddrs(all);
    return is_found;
}

bool export_is_ours(const struct export *export)
{
    char name[HOST_NAME] = "";
    (void)gethostname(name, sizeof name - 1);
    return export_names_match(export->server, name) ||
           has_address(*export->address ? export->address : export->server);
}
