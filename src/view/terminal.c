#include "view/terminal.h"

#include "sys/numbers.h"
#include "util/cleanup.h"
#include "util/text.h"

#include <ctype.h>
#include <stdarg.h>
#include <sys/ioctl.h>
#include <unistd.h>

enum { USUAL_WIDTH = 80, USUAL_HEIGHT = 24, LEAST_WIDTH = 40, GREATEST_WIDTH = 100 };

static const char *variable(const char *name)
{
    const char *value = getenv(name);
    return value ? value : "";
}

/* It goes by the name, since the node that writes a log may not have the reader's locale. */
static bool locale_is_utf8(void)
{
    const char *locale = variable("LC_ALL");
    if (!*locale)
        locale = variable("LC_CTYPE");
    if (!*locale)
        locale = variable("LANG");
    return strcasestr(locale, "utf-8") || strcasestr(locale, "utf8");
}

struct terminal terminal_of(FILE *out)
{
    struct terminal terminal = {
        .out = out, .width = USUAL_WIDTH, .height = USUAL_HEIGHT, .utf8 = locale_is_utf8()};
    if (!isatty(fileno(out)))
        return terminal;
    terminal.colour = !*variable("NO_COLOR") && strcmp(variable("TERM"), "dumb") != 0;
    struct winsize size;
    if (ioctl(fileno(out), TIOCGWINSZ, &size) == 0 && size.ws_col && size.ws_row) {
        terminal.width = max_u64(LEAST_WIDTH, min_u64(GREATEST_WIDTH, size.ws_col));
        terminal.height = size.ws_row;
    }
    return terminal;
}

/* wcwidth would need a locale. From U+3000 on, most characters are wide. */
static size_t glyph_columns(const struct glyph *glyph)
{
    if (glyph->taken == 1)
        return glyph->length;
    return (unsigned char)glyph->text[0] >= 0xe3 ? 2 : 1;
}

static size_t span_columns(const char *text, const char *end)
{
    size_t columns = 0;
    while (text < end) {
        struct glyph glyph = glyph_at(text);
        columns += glyph_columns(&glyph);
        text += glyph.taken;
    }
    return columns;
}

size_t terminal_columns(const char *text)
{
    return span_columns(text, text + strlen(text));
}

static void emit(const struct terminal *terminal, const char *bytes)
{
    if (terminal->out)
        fputs(bytes, terminal->out);
}

static void put_span(struct terminal *terminal, const char *text, const char *end)
{
    while (text < end) {
        struct glyph glyph = glyph_at(text);
        emit(terminal, glyph.text);
        terminal->column += glyph_columns(&glyph);
        text += glyph.taken;
    }
}

static void switch_style(const struct terminal *terminal, enum style from, enum style to)
{
    static const char *const codes[] = {
        [STYLE_PLAIN] = "\033[0m", [STYLE_BOLD] = "\033[1m",     [STYLE_FAINT] = "\033[2m",
        [STYLE_RED] = "\033[31m",  [STYLE_GREEN] = "\033[32m",   [STYLE_YELLOW] = "\033[33m",
        [STYLE_BLUE] = "\033[34m", [STYLE_MAGENTA] = "\033[35m", [STYLE_CYAN] = "\033[36m",
    };
    if (terminal->colour && from != to)
        emit(terminal, codes[to]);
}

void terminal_repeat(struct terminal *terminal, enum style style, const char *text, size_t times)
{
    if (!times)
        return;
    switch_style(terminal, STYLE_PLAIN, style);
    for (size_t i = 0; i < times; i++)
        put_span(terminal, text, text + strlen(text));
    switch_style(terminal, style, STYLE_PLAIN);
}

void terminal_put(struct terminal *terminal, enum style style, const char *text)
{
    terminal_repeat(terminal, style, text, 1);
}

void terminal_pad(struct terminal *terminal, size_t column)
{
    if (terminal->column < column)
        terminal_repeat(terminal, STYLE_PLAIN, " ", column - terminal->column);
}

void terminal_end_line(struct terminal *terminal)
{
    emit(terminal, "\n");
    /* The terminal folds a line that is too long. */
    terminal->rows += terminal->column ? (terminal->column - 1) / terminal->width + 1 : 1;
    terminal->column = 0;
}

void terminal_print_line(struct terminal *terminal, enum style style, size_t indent,
                         const char *text)
{
    terminal_pad(terminal, indent);
    terminal_put(terminal, style, text);
    terminal_end_line(terminal);
}

void terminal_make_way(struct terminal *terminal, size_t columns, size_t gap, size_t indent)
{
    if (terminal->column > indent && terminal->column + gap + columns > terminal->width)
        terminal_end_line(terminal);
    terminal_pad(terminal, terminal->column > indent ? terminal->column + gap : indent);
}

static bool starts_with_unit(const char *text)
{
    static const char *const units[] = {"us",  "ms", "s",  "min", "h", "B",
                                        "KiB", "kB", "MB", "GB",  "TB"};
    size_t length = strcspn(text, " .,;:)/");
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        if (strlen(units[i]) == length && memcmp(text, units[i], length) == 0)
            return true;
    return false;
}

/* Only a single space ends a word, so that a path with several in a row keeps them. */
static const char *word_end(const char *word)
{
    const char *end = strchrnul(word + 1, ' ');
    while (*end && (end[1] == ' ' || end[-1] == ' ' ||
                    (isdigit((unsigned char)end[-1]) && starts_with_unit(end + 1))))
        end = strchrnul(end + 1, ' ');
    return end;
}

void terminal_wrap(struct terminal *terminal, enum style style, size_t indent, const char *format,
                   ...)
{
    AUTO_FREE char *text = NULL;
    va_list arguments;
    va_start(arguments, format);
    if (vasprintf(&text, format, arguments) < 0)
        text = NULL;
    va_end(arguments);
    if (!text)
        return;

    switch_style(terminal, STYLE_PLAIN, style);
    for (const char *word = text; *word;) {
        const char *end = word_end(word);
        if (word > text || !strchr(":;,", *word))
            terminal_make_way(terminal, span_columns(word, end), 1, indent);
        put_span(terminal, word, end);
        word = *end ? end + 1 : end;
    }
    switch_style(terminal, style, STYLE_PLAIN);
    terminal_end_line(terminal);
}
