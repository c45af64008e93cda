#include "manual/manual.h"

#include <ctype.h>
#include <string.h>

#define DOCS "share/doc/hither/docs"

/* Escapes the characters that roff would turn into typographic marks, with which a command that is
 * copied from the page would fail. */
static void put_text(const char *text, FILE *out)
{
    static const char marks[] = "-'`~^\\";
    static const char *const escapes[] = {"\\-", "\\(aq", "\\(ga", "\\(ti", "\\(ha", "\\e"};
    for (const char *at = text; *at; at++) {
        const char *mark = strchr(marks, *at);
        if (*at == '.' && (at == text || at[-1] == '\n'))
            fputs("\\&", out);
        if (mark)
            fputs(escapes[mark - marks], out);
        else
            fputc(*at, out);
    }
}

static void put_lines(const char *request, const char *text, FILE *out)
{
    if (!text || !*text)
        return;
    fprintf(out, "%s\n", request);
    put_text(text, out);
    if (text[strlen(text) - 1] != '\n')
        fputc('\n', out);
}

static void put_verbatim(const char *heading, const char *text, FILE *out)
{
    fprintf(out, ".SH %s\n", heading);
    put_lines(".nf", text, out);
    fputs(".fi\n", out);
}

/* `command` is "" for hither itself. */
static void put_head(const char *command, const char *purpose, FILE *out)
{
    const char *dash = *command ? "\\-" : "";
    fprintf(out, ".TH HITHER%s", dash);
    for (const char *at = command; *at; at++)
        fputc(toupper((unsigned char)*at), out);
    fputs(" 1 " HITHER_DATE " \"hither " HITHER_VERSION "\" \"User Commands\"\n.nh\n.ad l\n", out);
    fprintf(out, ".SH NAME\nhither%s%s \\- ", dash, command);
    put_text(purpose, out);
    fputc('\n', out);
}

static void put_option(const struct setting *option, FILE *out)
{
    fputs(".TP\n", out);
    if (option->letter)
        fprintf(out, "\\fB\\-%c\\fR, ", option->letter);
    fputs("\\fB\\-\\-", out);
    put_text(option->name, out);
    fputs("\\fR", out);
    if (option->placeholder)
        fprintf(out, " \\fI%s\\fR", option->placeholder);
    put_lines("", option->help, out);
}

static void put_variables(unsigned shared, FILE *out)
{
    fputs(".SH ENVIRONMENT\nA variable counts where its option is not given.\n"
          "The items of a list are separated by colons.\n",
          out);
    for (unsigned i = 0; i < OPTION_COUNT; i++) {
        if (!(shared & 1U << i))
            continue;
        fprintf(out, ".TP\n.B %s\n\\-\\-", option_variable(&shared_options[i]).text);
        put_text(shared_options[i].name, out);
        fputc('\n', out);
    }
}

void man_write_command(const struct usage *command, FILE *out)
{
    struct option_list options = usage_options(command);
    put_head(command->name, command->purpose, out);
    put_verbatim("SYNOPSIS", command->synopsis, out);
    put_lines(".SH DESCRIPTION", command->description, out);
    put_lines(".PP", command->notes, out);
    put_verbatim("EXAMPLES", command->examples, out);
    fputs(".SH OPTIONS\n", out);
    for (size_t i = 0; i < options.count; i++)
        put_option(options.items[i], out);
    put_lines(".PP", usage_values(command).text, out);
    put_variables(command->shared, out);
    put_lines(".SH EXIT STATUS", usage_status(command), out);
    fprintf(out,
            ".SH SEE ALSO\n.BR hither (1)\n.PP\nThe full reference is\n.I " DOCS "/%s\n"
            "in the folder that hither is installed in.\n",
            command->page);
}

void man_write_overview(FILE *out)
{
    put_head("", HITHER_PURPOSE, out);
    put_verbatim("SYNOPSIS", "hither COMMAND [OPTION...]\nhither --help | --version", out);
    put_lines(".SH DESCRIPTION",
              "hither serves a job's reads of shared storage from a cache on its node, says why\n"
              "a job is slow, tells which disk or node is bad, and sends a job to its data.\n"
              "It needs no root, no mount, and no change to the program or its paths.",
              out);
    fputs(".SH COMMANDS\n", out);
    for (const struct usage *const *command = commands; *command; command++) {
        fprintf(out, ".TP\n.BR hither\\-%s (1)", (*command)->name);
        put_lines("", (*command)->question, out);
        put_lines(".br", (*command)->purpose, out);
    }
    put_variables(~0U, out);
    put_lines(".SH FILES\n.TP", "~/.config/hither/config.ini, /etc/hither/config.ini", out);
    fputs("Lines of KEY = VALUE, for what neither an option nor a variable gives.\n"
          "The keys are the names of the options above.\n"
          "Those under [host NAME] hold on that node alone.\n",
          out);
    put_lines(".TP", "~/.local/state/hither\nSmall notes on earlier runs.", out);
    fputs(".SH SEE ALSO\nThe full reference and the recipes are in\n.I " DOCS "\n"
          "in the folder that hither is installed in.\n",
          out);
}
