#include "base/quote.h"

#include <stdlib.h>
#include <string.h>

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
    char *text = NULL;
    size_t size = 0;
    FILE *out = open_memstream(&text, &size);
    if (!out)
        return NULL;
    for (char *const *word = words; *word; word++) {
        if (word != words)
            fputc(' ', out);
        quote_word(*word, out);
    }
    if (fclose(out) == 0)
        return text;
    free(text);
    return NULL;
}

struct shown show_word(const char *word)
{
    struct shown plain = show(word);
    char *quoted = quote_words((char *[]){plain.text, NULL});
    struct shown shown = show(quoted ? quoted : "''");
    free(quoted);
    return shown;
}
