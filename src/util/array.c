#include "util/array.h"

#include <stdint.h>
#include <stdlib.h>
#include <string.h>

bool array_reserve(void *items, size_t *capacity, size_t count, size_t size)
{
    if (count <= *capacity)
        return true;
    size_t wanted = count + count / 2 + 8;
    char *memory;
    memcpy((void *)&memory, items, sizeof memory);
    memory = wanted > count && wanted <= SIZE_MAX / size ? realloc(memory, wanted * size) : NULL;
    if (!memory)
        return false;
    memset(memory + *capacity * size, 0, (wanted - *capacity) * size);
    memcpy(items, (const void *)&memory, sizeof memory);
    *capacity = wanted;
    return true;
}
