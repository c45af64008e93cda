/* The little of libc that the auditor, client/ and rank/ need. The link fails if they need
 * more. */
#include "client/scouting.h"
#include "sys/raw.h"

#include <elf.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <sys/auxv.h>
#include <time.h>
#include <unistd.h>

char **environ;
static const Elf64_auxv_t *auxiliary;

/* It is the first constructor, and glibc passes these to each. The kernel has put its vector behind
 * the environment. */
__attribute__((constructor(101))) static void start(int count, char **arguments, char **environment)
{
    (void)count, (void)arguments;
    environ = environment;
    while (*environment)
        environment++;
    while (!*environment) /* the loader leaves a gap for each variable that it removes */
        environment++;
    auxiliary = (const Elf64_auxv_t *)environment;
}

unsigned long getauxval(unsigned long type)
{
    for (const Elf64_auxv_t *entry = auxiliary; entry->a_type != AT_NULL; entry++)
        if (entry->a_type == type)
            return entry->a_un.a_val;
    return 0;
}

int *__errno_location(void)
{
    static int number;
    return &number;
}

int clock_gettime(clockid_t clock, struct timespec *time)
{
    return SYS(SYS_clock_gettime, clock, time) < 0 ? -1 : 0;
}

/* The loader lets in one thread at a time, and this instance of client/ knows of no stream. */
pthread_t pthread_self(void)
{
    return 1;
}

int ftrylockfile(FILE *stream)
{
    (void)stream;
    return 0;
}

void funlockfile(FILE *stream)
{
    (void)stream;
}

/* A scout is a copy of a running program, which this is not yet. */
void scouting_note_wait(usec_t waited)
{
    (void)waited;
}

void *memmove(void *to, const void *from, size_t size)
{
    char *target = to;
    const char *source = from;
    if ((uintptr_t)to - (uintptr_t)from >= size)
        return memcpy(to, from, size);
    while (size--)
        target[size] = source[size];
    return to;
}

void *memcpy(void *to, const void *from, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = ((const char *)from)[i];
    return to;
}

void *memset(void *to, int byte, size_t size)
{
    for (size_t i = 0; i < size; i++)
        ((char *)to)[i] = (char)byte;
    return to;
}

int memcmp(const void *a, const void *b, size_t size)
{
    const unsigned char *left = a;
    const unsigned char *right = b;
    for (size_t i = 0; i < size; i++)
        if (left[i] != right[i])
            return left[i] - right[i];
    return 0;
}

/* Compilers also turn other calls into these three. */
int bcmp(const void *a, const void *b, size_t size)
{
    return memcmp(a, b, size);
}

char *stpcpy(char *to, const char *from)
{
    size_t length = strlen(from);
    return (char *)memcpy(to, from, length + 1) + length;
}

char *strcpy(char *to, const char *from)
{
    return memcpy(to, from, strlen(from) + 1);
}

void *memchr(const void *bytes, int byte, size_t size)
{
    for (const char *at = bytes; size--; at++)
        if (*at == (char)byte)
            return (void *)at;
    return NULL;
}

void *memrchr(const void *bytes, int byte, size_t size)
{
    while (size--)
        if (((const char *)bytes)[size] == (char)byte)
            return (char *)bytes + size;
    return NULL;
}

void *memmem(const void *bytes, size_t size, const void *part, size_t part_size)
{
    for (size_t at = 0; at + part_size <= size; at++)
        if (memcmp((const char *)bytes + at, part, part_size) == 0)
            return (char *)bytes + at;
    return NULL;
}

char *strchrnul(const char *text, int character)
{
    while (*text && *text != (char)character)
        text++;
    return (char *)text;
}

char *strchr(const char *text, int character)
{
    char *found = strchrnul(text, character);
    return *found == (char)character ? found : NULL;
}

size_t strlen(const char *text)
{
    return (size_t)(strchrnul(text, '\0') - text);
}

size_t strnlen(const char *text, size_t most)
{
    const char *end = memchr(text, '\0', most);
    return end ? (size_t)(end - text) : most;
}

char *strrchr(const char *text, int character)
{
    return memrchr(text, character, strlen(text) + 1);
}

char *strstr(const char *text, const char *part)
{
    return memmem(text, strlen(text), part, strlen(part));
}

int strncmp(const char *a, const char *b, size_t most)
{
    for (; most && *a && *a == *b; most--)
        a++, b++;
    return most ? (unsigned char)*a - (unsigned char)*b : 0;
}

int strcmp(const char *a, const char *b)
{
    return strncmp(a, b, SIZE_MAX);
}

size_t strspn(const char *text, const char *set)
{
    size_t length = 0;
    while (text[length] && strchr(set, text[length]))
        length++;
    return length;
}

size_t strcspn(const char *text, const char *set)
{
    size_t length = 0;
    while (!strchr(set, text[length]))
        length++;
    return length;
}
