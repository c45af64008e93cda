/* particles SCENARIO: the calls that RELION makes on a stack of images, a header followed by them.
 */
#include "scenario.h"

#include <fcntl.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { HEADER = 1024, IMAGE = 5000, SHUFFLE = 37, EXTRACTED = 5 };

static size_t count_images(void)
{
    struct stat st;
    MUST(stat(DATA, &st));
    return ((size_t)st.st_size - HEADER) / IMAGE;
}

/* Returns the stream, still open. */
static FILE *read_image(long offset, char header[static HEADER], char image[static IMAGE])
{
    FILE *stack = fopen(DATA, "r");
    EXPECT(stack && fread(header, HEADER, 1, stack) == 1);
    MUST(fseek(stack, offset, SEEK_SET));
    EXPECT(fread(image, IMAGE, 1, stack) == 1);
    return stack;
}

static void refine(void)
{
    char header[HEADER], image[IMAGE];
    await_served(DATA);
    for (size_t i = 0; i < count_images(); i++) {
        size_t offset = HEADER + i * SHUFFLE % count_images() * IMAGE;
        FILE *stack = read_image((long)offset, header, image);
        expect_served(fileno(stack));
        MUST(fclose(stack));
        EXPECT(memcmp(header, original, HEADER) == 0);
        EXPECT(memcmp(image, original + offset, IMAGE) == 0);
    }
}

static void append_image(char mark)
{
    char image[IMAGE];
    memset(image, mark, sizeof image);
    FILE *stack = fopen(DATA, "r+");
    EXPECT(stack);
    MUST(fcntl(fileno(stack), F_SETLKW, &(struct flock){.l_type = F_WRLCK}));
    EXPECT(is_locked_there());
    EXPECT(fwrite(image, HEADER, 1, stack) == 1);
    MUST(fseek(stack, 0, SEEK_END));
    EXPECT(fwrite(image, IMAGE, 1, stack) == 1);
    MUST(fclose(stack));
}

static void extract(void)
{
    char header[HEADER], image[IMAGE];
    await_served(DATA);
    size_t before = count_images();
    for (size_t i = 0; i < EXTRACTED; i++) {
        char mark = (char)('a' + i);
        append_image(mark);
        EXPECT(count_images() == before + i + 1);
        MUST(fclose(read_image((long)(original_size + i * IMAGE), header, image)));
        EXPECT(header[0] == mark && header[HEADER - 1] == mark && image[IMAGE - 1] == mark);
    }
}

int main(int argc, char **argv)
{
    static const struct scenario scenarios[] = {{"refine", refine}, {"extract", extract}};
    return scenario_main(scenarios, COUNT(scenarios), argc, argv);
}
