#include "writeback/order.h"

#include <ctype.h>
#include <string.h>

/* `name` follows a slash, and ends with the next one or with the path. */
static uint64_t mix_name(uint64_t hash, const char *name)
{
    for (const char *at = name; *at && *at != '/'; at++) {
        bool is_digit = isdigit((unsigned char)*at);
        bool is_letter =
            at == name && isalpha((unsigned char)*at) && !isalpha((unsigned char)at[1]);
        if (!is_digit || !isdigit((unsigned char)at[-1]))
            hash = hash_mix(hash, is_digit ? '0' : is_letter ? 'a' : (uint64_t)*at);
    }
    return hash_mix(hash, '/');
}

uint64_t likeness_of(const struct pending *change)
{
    uint64_t hash = hash_mix(change->kind, change->size > 0);
    for (const char *slash = change->path->text; slash; slash = strchr(slash + 1, '/'))
        hash = mix_name(hash, slash + 1);
    return hash | 1;
}

struct origin origin_of(const struct pending *change)
{
    return (struct origin){change->process, change->era, change->dir->text,
                           strlen(change->dir->text)};
}

static bool ends_name(struct origin origin, size_t at)
{
    return at == origin.length || origin.dir[at] == '/';
}

/* The length of the deepest directory that both are or lie in. */
static size_t common_length(struct origin a, struct origin b)
{
    size_t length = 0;
    for (size_t at = 0;; at++) {
        if (ends_name(a, at) && ends_name(b, at))
            length = at;
        if (at == a.length || at == b.length || a.dir[at] != b.dir[at])
            return length;
    }
}

struct origin origins_join(struct origin a, struct origin b)
{
    return (struct origin){a.process, a.era == b.era ? a.era : 0, a.dir, common_length(a, b)};
}

bool origins_are_apart(struct origin a, struct origin b)
{
    if (a.process == b.process || !a.era || a.era != b.era)
        return false;
    size_t length = common_length(a, b);
    return length < a.length && length < b.length &&
           mix_name(0, a.dir + length + 1) == mix_name(0, b.dir + length + 1);
}

static bool is_last(const struct pending *pending, struct origin origin)
{
    const struct pending *later = pending->next;
    while (later && (later->kind == PENDING_DIR || later->likeness == pending->likeness ||
                     origins_are_apart(origin, origin_of(later))))
        later = later->next;
    return !later;
}

bool pending_is_last(const struct pending *pending)
{
    return is_last(pending, origin_of(pending));
}

/* The new bytes may be written after any contact. */
bool pending_may_grow(const struct pending *file)
{
    return is_last(file, (struct origin){0});
}
