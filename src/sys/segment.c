#include "sys/segment.h"

#include "sys/raw.h"

#include <errno.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/shm.h>
#include <unistd.h>

static uint64_t *map_segment(int segment, uint64_t size)
{
    long address = SYS(SYS_shmat, segment, NULL, 0);
    if (address < 0)
        return NULL;
    (void)SYS(SYS_madvise, address, size, MADV_DONTDUMP);
    return (uint64_t *)address;
}

int segment_create(uint64_t size, void **out)
{
    int segment = (int)SYS(SYS_shmget, IPC_PRIVATE, size, IPC_CREAT | SHM_NORESERVE | 0600);
    if (segment < 0)
        return segment;
    *out = map_segment(segment, size);
    (void)SYS(SYS_shmctl, segment, IPC_RMID, NULL); /* Linux still lets others attach */
    return *out ? segment : -ENOMEM;
}

void *segment_attach(int segment, uint64_t magic, uint64_t token, uint64_t max_size)
{
    struct shmid_ds facts = {0};
    if (SYS(SYS_shmctl, segment, IPC_STAT, &facts) < 0 || facts.shm_perm.cuid != SYS(SYS_geteuid) ||
        (facts.shm_perm.mode & 0777) != 0600 || facts.shm_segsz > max_size)
        return NULL;
    uint64_t *words = map_segment(segment, facts.shm_segsz);
    if (words && (words[0] != magic || words[1] != token)) {
        segment_detach(words);
        return NULL;
    }
    return words;
}

void segment_detach(void *address)
{
    (void)SYS(SYS_shmdt, address);
}

const char *variable_in(char *const *environment, const char *prefix)
{
    size_t length = strlen(prefix);
    for (char *const *entry = environment; entry && *entry; entry++)
        if (strncmp(*entry, prefix, length) == 0)
            return *entry + length;
    return NULL;
}

const char *variable_value(const char *prefix)
{
    return variable_in(environ, prefix);
}
