#include "util/quote.h"

#include "util/cleanup.h"

#include <stdbool.h>

#define PLAIN "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-+./:,@%"

void quote_word(const char *word, FILE *out)
{
    /* As the first word, NAME=VALUE would be an assignment; an option cannot be one. */
    if (*word && !word[strspn(word, *word == '-' ? PLAIN "=" : PLAIN)]) {
        fputs(word, out);
        return;
    }
    fputc('\'', out);
    for (; *word; word++) {
        if (*word == '\'')
            fputs("'\\''", out);
        else
            fputc(*word, out);
    }
    fputc('\'', out);
}

char *quote_words(char *const *words)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (char *const *word = words; *word; word++) {
        if (word != words)
            fputc(' ', out);
        quote_word(*word, out);
    }
    return fclose(out) == 0 ? TAKE(text) : NULL;
}

/* The shell reads show()'s escapes back within $'...'. With no quote and no doubled backslash
 * inside, the word also stays closed wherever show() cuts it. */
static void quote_with_escapes(const char *word, FILE *out)
{
    fputs("$'", out);
    while (*word) {
        struct glyph glyph = glyph_at(word);
        if (*word == '\'' || *word == '\\')
            fprintf(out, "\\x%02x", (unsigned char)*word);
        else
            fputs(glyph.text, out);
        word += glyph.taken;
    }
    fputc('\'', out);
}

/* Quotes `word` into `shown`, and says whether show() left the result as it was. */
static bool show_quoted(void (*quote)(const char *, FILE *), const char *word, struct shown *shown)
{
    AUTO_FREE char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return false;
    quote(word, out);
    bool written = fclose(out) == 0;
    *shown = show(written ? text : "''");
    return written && strcmp(shown->text, text) == 0;
}

struct shown show_word(const char *word)
{
    struct shown shown = {"''"};
    if (!show_quoted(quote_word, word, &shown))
        show_quoted(quote_with_escapes, word, &shown);
    return shown;
}
