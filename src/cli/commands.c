#include "cli/commands.h"

#include "job/library.h"
#include "settings/settings.h"

#include <stdlib.h>
#include <string.h>

const struct usage *const commands[] = {&usage_run,   &usage_why,     &usage_probe, &usage_nodes,
                                        &usage_stage, &usage_cache,   &usage_where, &usage_submit,
                                        &usage_pack,  &usage_recover, &usage_env,   NULL};

const struct usage *command_named(const char *name)
{
    const struct usage *const *command = commands;
    while (*command && strcmp(name, (*command)->name) != 0)
        command++;
    return *command;
}

int command_start(const struct usage *command, int argc, char **argv)
{
    static union {
        max_align_t alignment;
        char bytes[USAGE_MAX_FLAGS_SIZE];
    } flags; /* threads may outlive the command */
    static struct settings settings;
    if (command->defaults)
        memcpy(flags.bytes, command->defaults, command->flags_size);
    if (!command->stays_in_outer_run)
        library_leave_outer_run();
    enum settings_outcome outcome = settings_read(command, argc, argv, flags.bytes, &settings);
    if (outcome == SETTINGS_HELPED)
        return EXIT_SUCCESS;
    int refusal = command->refusal ? command->refusal(argv) : EXIT_USAGE;
    if (outcome == SETTINGS_BAD)
        return refusal;
    const char *problem = command->misuse ? command->misuse(&settings) : NULL;
    if (problem)
        (void)usage_refuse(command, "%s", problem);
    int code = problem ? refusal : command->main(&settings);
    settings_free(&settings);
    return code;
}
