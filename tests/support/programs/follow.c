/* follow WAY FILE: reads FILE to its end through stdio, pauses, and reads on. Prints both counts.
 */
#include "program.h"

#include <stdbool.h>
#include <string.h>
#include <unistd.h>

static void pause_for_test(void)
{
    FILE *flag = fopen("paused", "w");
    EXPECT(flag && fclose(flag) == 0);
    while (access("paused", F_OK) == 0)
        usleep(10000);
}

/* Reads to the end, and returns how many bytes that was. */
static long drain(const char *way, FILE *stream)
{
    char room[256];
    long count = 0;
    if (strcmp(way, "fseek") == 0) {
        long start = ftell(stream);
        EXPECT(fseek(stream, 0, SEEK_END) == 0);
        return ftell(stream) - start;
    }
    if (strcmp(way, "getline") == 0) {
        char *line = NULL;
        size_t size = 0;
        for (ssize_t got; (got = getline(&line, &size, stream)) > 0;)
            count += got;
        free(line);
    } else if (strcmp(way, "fgets") == 0) {
        while (fgets(room, sizeof room, stream))
            count += (long)strlen(room);
    } else if (strcmp(way, "fscanf") == 0) {
        while (fscanf(stream, "%c", room) == 1)
            count++;
    } else {
        bool inlined = strcmp(way, "getc_unlocked") == 0;
        while ((inlined ? getc_unlocked(stream) : getc(stream)) != EOF)
            count++;
    }
    return count;
}

int main(int argc, char **argv)
{
    EXPECT(argc == 3);
    FILE *stream = fopen(argv[2], "r");
    EXPECT(stream);
    printf("%ld\n", drain(argv[1], stream));
    bool clears_late = strcmp(argv[1], "fscanf") == 0; /* which is itself out of sight */
    if (!clears_late)
        clearerr(stream);
    pause_for_test();
    if (clears_late)
        clearerr(stream);
    printf("%ld\n", drain(argv[1], stream));
    return fclose(stream);
}
