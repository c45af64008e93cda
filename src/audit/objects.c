#include "audit/objects.h"

#include <errno.h>

enum {
    PAGE = 4096,
    /* l_real and l_ns follow the public fields, and then l_libname. That points into the same
     * allocation, behind the link_map. */
    NAMES_WORD = sizeof(struct link_map) / sizeof(uintptr_t) + 2,
};

static size_t origin_word, id_word;

/* The kernel reads the mask before it finds fault with the operation. */
bool is_readable(const void *address)
{
    return address && SYS(SYS_rt_sigprocmask, -1, address, NULL, sizeof(uint64_t)) == -EINVAL;
}

static bool points_to_dir(uintptr_t word, const char *path)
{
    const char *text = (const char *)word;
    size_t length = (size_t)(path_last_name(path) - path) - 1;
    return word >= PAGE && word % sizeof word == 0 && is_readable(text) &&
           is_readable((const char *)((word + length) & -sizeof word)) &&
           memcmp(text, path, length) == 0 && !text[length];
}

static void search(const struct link_map *known)
{
    const uintptr_t *words = (const uintptr_t *)known;
    uintptr_t size = words[NAMES_WORD] - (uintptr_t)known;
    struct attrs attrs;
    if (size > PAGE || known->l_name[0] != '/' ||
        attrs_get(AT_FDCWD, known->l_name, STATX_CACHED, &attrs) < 0)
        return;
    for (size_t i = NAMES_WORD + 1; i + 1 < size / sizeof *words && !id_word; i++) {
        if (!origin_word && points_to_dir(words[i], known->l_name))
            origin_word = i;
        if (words[i] == attrs.id.dev && words[i + 1] == attrs.id.ino)
            id_word = i;
    }
}

bool objects_learn(const struct link_map *known)
{
    static bool has_searched;
    if (!has_searched)
        search(known);
    has_searched = true;
    return origin_word && id_word;
}

struct inode_id *object_id(struct link_map *object)
{
    return (struct inode_id *)((uintptr_t *)object + id_word);
}

struct link_map *object_with_id(struct link_map *first, struct inode_id id)
{
    while (first && !same_inode(*object_id(first), id))
        first = first->l_next;
    return first;
}

void object_rename(struct link_map *object, const char *name, const char *origin)
{
    char *old_origin = ((char **)object)[origin_word];
    memcpy(object->l_name, name, strlen(name) + 1);
    if ((intptr_t)old_origin != -1) /* the loader had no memory for it */
        memcpy(old_origin, origin, strlen(origin) + 1);
}
