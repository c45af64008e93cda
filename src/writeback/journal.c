#include "writeback/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define FILE_NAME "journal"

enum kind { KIND_TRIED = 'T', KIND_OURS = 'S', KIND_THEIRS = 'F' };
enum field { MODE, FINGERPRINT, DIGEST, TRACE, LENGTH, FIELDS };

int journal_open(const struct spool *spool)
{
    int fd = openat(spool->fd, FILE_NAME, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0600);
    return fd < 0 ? -errno : fd;
}

static void append(int journal, enum kind kind, struct version version, uint64_t trace,
                   const struct parcel *parcel)
{
    char text[PATH_MAX + 128];
    int length =
        snprintf(text, sizeof text, "%c%c %" PRIx32 " %" PRIx64 " %" PRIx64 " %" PRIx64 " %zx %s",
                 0, kind, version.mode, version.fingerprint, parcel->digest, trace,
                 strlen(parcel->path), parcel->path);
    (void)!write(journal, text, (size_t)length + 1);
}

void journal_try(int journal, const struct parcel *parcel)
{
    append(journal, KIND_TRIED, parcel->local, parcel->tried, parcel);
}

void journal_note(int journal, const struct parcel *parcel)
{
    append(journal, parcel->is_ours ? KIND_OURS : KIND_THEIRS, parcel->sent, parcel->trace, parcel);
}

/* A damaged entry must not lead out of the destination. */
static bool is_inside(const char *path)
{
    for (const char *part = path; *path; part++) {
        size_t length = strcspn(part, "/");
        if (length <= 2 && strspn(part, ".") == length)
            return false;
        if (!*(part += length))
            break;
    }
    return true;
}

/* False if memory runs out. */
static bool take_entry(struct inventory *inventory, char *text)
{
    uint64_t fields[FIELDS];
    char *at = text + 1;
    for (size_t i = 0; i < FIELDS; i++)
        fields[i] = strtoull(at, &at, 16);
    if (*at++ != ' ' || strlen(at) != fields[LENGTH] || fields[LENGTH] >= PATH_MAX ||
        !is_inside(at))
        return true;
    struct parcel *parcel = inventory_get(inventory, at);
    if (!parcel)
        return false;
    if (*text == KIND_TRIED) {
        parcel->tried = fields[TRACE];
    } else if (parcel->parent && (*text == KIND_OURS || *text == KIND_THEIRS)) {
        parcel->sent = (struct version){fields[FINGERPRINT], (uint32_t)fields[MODE]};
        parcel->digest = fields[DIGEST];
        parcel->trace = fields[TRACE];
        parcel->tried = 0;
        parcel->is_ours = *text == KIND_OURS;
    }
    return true;
}

int journal_load(const struct spool *spool, struct inventory *inventory)
{
    int fd = openat(spool->fd, FILE_NAME, O_RDONLY | O_CLOEXEC);
    if (fd < 0)
        return errno == ENOENT ? 0 : -errno;
    FILE *file = fdopen(fd, "r");
    if (!file) {
        close(fd);
        return -ENOMEM;
    }
    char *text = NULL;
    size_t size = 0;
    bool fine = true;
    while (fine && getdelim(&text, &size, '\0', file) > 0)
        fine = !*text || take_entry(inventory, text);
    free(text);
    (void)fclose(file);
    return fine ? 0 : -ENOMEM;
}
