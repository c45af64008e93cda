#include "manual/manual.h"

#include <string.h>

/* What each shell offers as an option's value. */
struct offer {
    const char *placeholder, *bash, *zsh, *fish;
};

static struct offer offer_for(const struct setting *option)
{
    static const struct offer known[] = {
        {"FILE", "file", "_files", " -r -F"},
        {"PATH", "file", "_files", " -r -F"},
        {"DIR", "directory", "_files -/", " -x -a '(__fish_complete_directories)'"},
        {"HOSTS", "hostname", "_hosts", " -x -a '(__fish_print_hostnames)'"},
        {"PID", "nothing", "_pids", " -x -a '(__fish_complete_pids)'"},
    };
    if (!option->placeholder) /* it takes no value */
        return (struct offer){.fish = ""};
    for (size_t i = 0; i < sizeof known / sizeof *known; i++)
        if (strcmp(option->placeholder, known[i].placeholder) == 0)
            return known[i];
    return (struct offer){option->placeholder, "nothing", " ", " -x"};
}

/* Writes help on one line and up to its first remark in parentheses, for use within double quotes.
 * The characters in `special` are escaped. */
static void put_summary(const char *text, const char *special, FILE *out)
{
    for (const char *at = text; *at && !(strchr(" \n", *at) && at[1] == '('); at++) {
        if (strchr(special, *at))
            fputc('\\', out);
        fputc(*at == '\n' ? ' ' : *at, out);
    }
}

static void put_bash_case(const struct usage *command, FILE *out)
{
    struct option_list list = usage_options(command);
    fprintf(out, "    %s)\n        options='", command->name);
    for (size_t i = 0; i < list.count; i++)
        fprintf(out, " --%s", list.items[i]->name);
    fputs("'\n        values=(", out);
    for (size_t i = 0; i < list.count; i++) {
        const char *offer = offer_for(list.items[i]).bash;
        if (offer)
            fprintf(out, " [--%s]=%s", list.items[i]->name, offer);
        if (offer && list.items[i]->letter)
            fprintf(out, " [-%c]=%s", list.items[i]->letter, offer);
    }
    fprintf(out, " )\n        verbs='%s' starts=%s\n        ;;\n",
            command->verbs ? command->verbs : "",
            command->words == TAKES_COMMAND    ? "anywhere"
            : command->words == TAKES_OPERANDS ? "never"
                                               : "dashes");
}

/* The part of the function that is the same for all commands. bash makes a word of each "=". */
static const char bash_body[] =
    "    *) return ;;\n"
    "    esac\n"
    "    for ((at = 2; at <= COMP_CWORD; at++)); do\n"
    "        word=${COMP_WORDS[at]}\n"
    "        if [[ $offer ]]; then\n"
    "            [[ $word == = ]] || ((at == COMP_CWORD)) || offer=\n"
    "        elif [[ $word == -- && $starts != never ]] && ((at < COMP_CWORD)); then\n"
    "            job=$((at + 1))\n"
    "            break\n"
    "        elif [[ $word == -* ]]; then\n"
    "            ((at == COMP_CWORD)) || offer=${values[$word]-}\n"
    "        elif [[ $starts == anywhere ]]; then\n"
    "            job=$at\n"
    "            break\n"
    "        elif ((at < COMP_CWORD)); then\n"
    "            verbs=\n"
    "        fi\n"
    "    done\n"
    "    if [[ $job ]] && declare -F _command_offset >/dev/null; then\n"
    "        _command_offset \"$job\"\n"
    "    elif [[ $job ]]; then\n"
    "        ((job < COMP_CWORD)) || mapfile -t COMPREPLY < <(compgen -c -- \"$typed\")\n"
    "    elif [[ $offer == directory || $offer == hostname ]]; then\n"
    "        [[ $offer == hostname ]] || compopt -o filenames 2>/dev/null\n"
    "        mapfile -t COMPREPLY < <(compgen -A \"$offer\" -- \"${typed#=}\")\n"
    "    elif [[ $offer ]]; then\n"
    "        [[ $offer == file ]] || compopt +o default 2>/dev/null\n"
    "    elif [[ $typed == -* ]]; then\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$options\" -- \"$typed\")\n"
    "    else\n"
    "        mapfile -t COMPREPLY < <(compgen -W \"$verbs\" -- \"$typed\")\n"
    "    fi\n"
    "    return 0\n"
    "}\n"
    "complete -o default -F _hither hither\n";

void completion_write_bash(FILE *out)
{
    fputs("# bash completion for hither\n"
          "_hither() {\n"
          "    local typed=${COMP_WORDS[COMP_CWORD]} options verbs starts at word offer='' job=''\n"
          "    local -A values\n"
          "    COMPREPLY=()\n"
          "    if ((COMP_CWORD == 1)) || [[ ${COMP_WORDS[1]} == help ]]; then\n"
          "        mapfile -t COMPREPLY < <(compgen -W '",
          out);
    for (const struct usage *const *command = commands; *command; command++)
        fprintf(out, "%s ", (*command)->name);
    fputs("--help --version' -- \"$typed\")\n"
          "        return\n"
          "    fi\n"
          "    case ${COMP_WORDS[1]} in\n",
          out);
    for (const struct usage *const *command = commands; *command; command++)
        put_bash_case(*command, out);
    fputs(bash_body, out);
}

static void put_zsh_option(const struct setting *option, bool is_short, FILE *out)
{
    const char *action = offer_for(option).zsh;
    fprintf(out, "        \"%s", option_is_list(option) ? "*" : "");
    if (is_short)
        fprintf(out, "-%c%s[", option->letter, action ? "+" : "");
    else
        fprintf(out, "--%s%s[", option->name, action ? "=" : "");
    put_summary(option->help, "\"$`[]", out);
    if (action)
        fprintf(out, "]:%s:%s\" \\\n", option->placeholder, action);
    else
        fputs("]\" \\\n", out);
}

static void put_zsh_case(const struct usage *command, FILE *out)
{
    struct option_list list = usage_options(command);
    fprintf(out, "%s)\n", command->name);
    if (command->words != TAKES_OPERANDS)
        fputs("    if ((dashes < CURRENT)); then\n"
              "        shift $dashes words\n"
              "        ((CURRENT -= dashes))\n"
              "        _normal\n"
              "        return\n"
              "    fi\n",
              out);
    fprintf(out, "    _arguments -s -S %s\\\n", command->words == TAKES_COMMAND ? "-A '-*' " : "");
    for (size_t i = 0; i < list.count; i++) {
        put_zsh_option(list.items[i], false, out);
        if (list.items[i]->letter)
            put_zsh_option(list.items[i], true, out);
    }
    if (command->verbs)
        fprintf(out, "        '1:action:(%s)' \\\n", command->verbs);
    fprintf(out, "        '%s'\n    ;;\n",
            command->words == TAKES_COMMAND ? "*::command:_normal" : "*:path:_files");
}

void completion_write_zsh(FILE *out)
{
    fputs("#compdef hither\n"
          "if ((CURRENT == 2)) || [[ $words[2] == help ]]; then\n"
          "    local -a known=(\n",
          out);
    for (const struct usage *const *command = commands; *command; command++) {
        fprintf(out, "        \"%s:", (*command)->name);
        put_summary((*command)->purpose, "\"$`", out);
        fputs("\"\n", out);
    }
    fputs("    )\n"
          "    _describe command known\n"
          "    return\n"
          "fi\n"
          "shift words\n"
          "((CURRENT--))\n"
          "local dashes=${words[(i)--]}\n"
          "case $words[1] in\n",
          out);
    for (const struct usage *const *command = commands; *command; command++)
        put_zsh_case(*command, out);
    fputs("esac\n", out);
}

static void put_fish_command(const struct usage *command, FILE *out)
{
    struct option_list list = usage_options(command);
    fprintf(out, "\ncomplete -c hither -n __hither_wants_command -f -a %s -d \"", command->name);
    put_summary(command->purpose, "\"$", out);
    fputs("\"\n", out);
    if (command->verbs)
        fprintf(out,
                "complete -c hither -n '__hither_is_in %s; and not __fish_seen_subcommand_from %s' "
                "-f -a '%s'\n",
                command->name, command->verbs, command->verbs);
    for (size_t i = 0; i < list.count; i++) {
        const struct setting *option = list.items[i];
        fprintf(out, "complete -c hither -n '__hither_is_in %s' -l %s", command->name,
                option->name);
        if (option->letter)
            fprintf(out, " -s %c", option->letter);
        fprintf(out, "%s -d \"", offer_for(option).fish);
        put_summary(option->help, "\"$", out);
        fputs("\"\n", out);
    }
}

void completion_write_fish(FILE *out)
{
    fputs("# fish completion for hither\n"
          "function __hither_wants_command\n"
          "    set -l words (commandline -opc)\n"
          "    test (count $words) -eq 1; or test \"$words[2]\" = help\n"
          "end\n\n"
          "function __hither_is_in\n"
          "    set -l words (commandline -opc)\n"
          "    test \"$words[2]\" = $argv[1]; and not contains -- -- $words\n"
          "end\n\n"
          "function __hither_complete_job\n"
          "    set -l words (commandline -opc)\n"
          "    set -e words[1..(contains -i -- -- $words)]\n"
          "    set -l typed (commandline -ct)\n"
          "    complete -C (string join -- ' ' (string escape -- $words) \"$typed\")\n"
          "end\n\n"
          "complete -c hither -n 'contains -- -- (commandline -opc)' -f -a "
          "'(__hither_complete_job)'\n"
          "complete -c hither -n __hither_wants_command -l help -d 'print the help'\n"
          "complete -c hither -n __hither_wants_command -l version -d 'print the version'\n",
          out);
    for (const struct usage *const *command = commands; *command; command++)
        put_fish_command(*command, out);
}
