/* Reading a list of paths, for the tests of its formats. */
#pragma once

#include "sandbox.h"
#include "stage/lists.h"

/* The paths that a file lists with a "|" after each, or the error. `dir` is taken to hold it. */
static inline const char *listed_in(const char *name, const char *dir)
{
    static char joined[4096];
    struct string_list paths = {0};
    struct error error;
    FILE *file = fopen(name, "re");
    *joined = '\0';
    if (list_parse(file, dir, &paths, &error) < 0)
        snprintf(joined, sizeof joined, "%s", error.text);
    else
        for (size_t i = 0, length = 0; i < paths.count; i++)
            length +=
                (size_t)snprintf(joined + length, sizeof joined - length, "%s|", paths.items[i]);
    assert_int_equal(fclose(file), 0);
    string_list_clear(&paths);
    return joined;
}
