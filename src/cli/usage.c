#include "cli/usage.h"

#include "view/message.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

size_t usage_options(const struct usage *usage, const struct setting *out[static USAGE_MAX_OPTIONS])
{
    size_t count = 0;
    for (const struct setting *flag = usage->flags; flag && flag->name; flag++)
        out[count++] = flag;
    for (unsigned i = 0; i < OPTION_COUNT; i++)
        if (usage->shared & 1U << i)
            out[count++] = &shared_options[i];
    return count;
}

/* The first line starts at `column`, which the caller has reached; the others at `indent`. */
static void print_lines(const char *lines, int column, int indent)
{
    for (const char *line = lines; *line; column = 0) {
        int length = (int)strcspn(line, "\n");
        printf("%*s%.*s\n", indent - column, "", length, line);
        line += line[length] ? length + 1 : length;
    }
}

static void print_option(const struct setting *option)
{
    enum { HELP_COLUMN = 24 };
    int column = option->letter ? printf("  -%c, ", option->letter) : printf("  ");
    column += printf("--%s", option->name);
    if (option->placeholder)
        column += printf(" %s", option->placeholder);
    print_lines(option->help, column, HELP_COLUMN);
}

void usage_print_help(const struct usage *usage)
{
    puts("Examples:");
    print_lines(usage->examples, 0, 2);
    printf("\nUsage: ");
    print_lines(usage->synopsis, (int)strlen("Usage: "), (int)strlen("Usage: "));
    printf("\n%s\n\nOptions:\n", usage->description);
    const struct setting *options[USAGE_MAX_OPTIONS];
    for (size_t i = 0, count = usage_options(usage, options); i < count; i++)
        print_option(options[i]);
    print_option(&(struct setting){.name = "help", .letter = 'h', .help = "print this help"});
    if (usage->notes)
        printf("\n%s\n", usage->notes);
}

int usage_refuse(const struct usage *usage, const char *format, ...)
{
    char problem[PIPE_BUF];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(problem, sizeof problem, format, arguments);
    va_end(arguments);
    say("%s; see 'hither %s --help'", problem, usage->name);
    return EXIT_USAGE;
}
