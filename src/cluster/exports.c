#include "cluster/exports.h"

#include "node/fstypes.h"
#include "util/json.h"
#include "util/text.h"

#include <ctype.h>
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
    return colon && rest && join(out->root, colon[1] ? colon + 1 : ".", mount->root) &&
           join(out->path, out->root, rest) &&
           (has_mounts_below(mounts, mount) || join(out->mount, mount->point, ""));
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
    return !*export->server ? json_null()
                            : json_pack("[ooooo]", pack_text(export->server),
                                        pack_text(export->address), pack_text(export->mount),
                                        pack_text(export->root), pack_text(export->path));
}

static bool unpack_text(const json_t *array, size_t index, char *out, size_t size)
{
    AUTO_FREE char *text = json_bytes_value(json_array_get(array, index));
    return text && (size_t)snprintf(out, size, "%s", text) < size;
}

bool export_parse(const json_t *json, struct export *out)
{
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

bool replacements_add(struct string_list *pairs, const char *from, const char *to)
{
    for (const char *at = to; *at; at++)
        if (!isalnum((unsigned char)*at) && !(*at & 0x80) && !strchr("/._-+", *at) &&
            !strchr(from, *at))
            return true;
    for (size_t i = 0; i < pairs->count; i += 2)
        if (path_below(from, pairs->items[i]))
            return true;
    return *from != '/' || !from[1] || strcmp(from, to) == 0 ||
           (string_list_add(pairs, from) && string_list_add(pairs, to));
}

/* A path starts a word, or follows an option's "=" or what ends a word in the text for a shell.
 * Only in such a text can it end before the word does. */
static bool is_path_at(const char *word, const char *at, const char *path)
{
    bool is_in_text = at > word && strchr(" \t\n'\"<>(", at[-1]);
    if ((at > word && !is_in_text && !strchr("=,@", at[-1])) || !starts_with(at, path))
        return false;
    char next = at[strlen(path)];
    return !next || next == '/' || (is_in_text && strchr(" \t\n'\";|&)", next));
}

char *replacements_apply(const struct string_list *pairs, const char *word)
{
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (const char *at = word; *at;) {
        size_t i = 0;
        while (i + 1 < pairs->count && !is_path_at(word, at, pairs->items[i]))
            i += 2;
        if (i + 1 < pairs->count) {
            fputs(pairs->items[i + 1], out);
            at += strlen(pairs->items[i]);
        } else {
            fputc(*at++, out);
        }
    }
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}
