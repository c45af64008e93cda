#include "settings/usage.h"

#include "view/message.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>

const struct setting help_option = {.name = "help", .letter = 'h', .help = "print this help"};

const char *usage_status(const struct usage *usage)
{
    return usage->status ? usage->status
                         : "The exit status is 0, 1 for a failure, or 2 for a wrong command line.";
}

struct usage_values usage_values(const struct usage *usage)
{
    static const char *const spellings[][2] = {
        {"SIZE", "A SIZE is like 500G, 1.5TB or 200GiB.\n"},
        {"RATE", "A RATE is like 200M or 50MB/s.\n"},
        {"TIME", "A TIME is like 90s, 10m, 1:30:00 or 2-12:00:00.\n"},
        {"HOSTS", "HOSTS are like a,b or n[01-12], or @FILE for those that a file lists.\n"},
    };
    struct usage_values values = {""};
    const struct setting *options[USAGE_MAX_OPTIONS];
    size_t count = usage_options(usage, options);
    for (size_t i = 0; i < sizeof spellings / sizeof *spellings; i++) {
        bool is_used = false;
        for (size_t j = 0; j < count; j++)
            is_used |= options[j]->placeholder && !strcmp(options[j]->placeholder, spellings[i][0]);
        size_t length = strlen(values.text);
        if (is_used)
            snprintf(values.text + length, sizeof values.text - length, "%s", spellings[i][1]);
    }
    return values;
}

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
    print_option(&help_option);
    printf("\n%s", usage_values(usage).text);
    if (usage->notes)
        puts(usage->notes);
    printf("%s\nMore is in 'man hither-%s'.\n", usage_status(usage), usage->name);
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
