#include "cli/commands.h"

#include "cli/cache_context.h"
#include "job/library.h"
#include "util/text.h"
#include "view/message.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

const struct usage *const commands[] = {
    &usage_run,   &usage_status_command, &usage_why,    &usage_probe, &usage_nodes,   &usage_stage,
    &usage_cache, &usage_where,          &usage_submit, &usage_pack,  &usage_recover, &usage_env,
    NULL};

const struct usage *command_named(const char *name)
{
    const struct usage *const *command = commands;
    while (*command && strcmp(name, (*command)->name) != 0)
        command++;
    return *command;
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
    struct option_list options = usage_options(usage);
    for (size_t i = 0; i < options.count; i++)
        print_option(options.items[i]);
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
    say("%s" SEE_HELP, problem, usage->name);
    return EXIT_USAGE;
}

int fail_with(const struct error *error, int status)
{
    say("%s", show(error->text).text);
    return status;
}

static int run_command(struct settings *settings, int argc, char **argv)
{
    const struct usage *command = settings->usage;
    struct error error;
    int code = settings_read(settings, argc, argv, &error);
    if (code == SETTINGS_HELP) {
        usage_print_help(command);
        return EXIT_SUCCESS;
    }
    int refusal = command->refusal ? command->refusal(argv) : EXIT_USAGE;
    if (code)
        return fail_with(&error, refusal);
    const char *problem = command->misuse ? command->misuse(settings) : NULL;
    if (problem)
        (void)usage_refuse(command, "%s", problem);
    return problem ? refusal : command->main(settings);
}

int command_start(const struct usage *command, int argc, char **argv)
{
    /* These are static since threads that use them may outlive the command. */
    static _Alignas(max_align_t) char flags[USAGE_MAX_FLAGS_SIZE];
    static struct settings settings;
    settings = (struct settings){command, flags, .frozen_unchecked = say_not_frozen};
    if (command->defaults)
        memcpy(flags, command->defaults, command->flags_size);
    if (!command->stays_in_outer_run)
        library_leave_outer_run();
    int status = run_command(&settings, argc, argv);
    settings_free(&settings);
    return status;
}
