#include "view/progress.h"

#include "util/text.h"
#include "view/message.h"
#include "view/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { REDRAW_INTERVAL = SECOND / 10, LOG_INTERVAL = MINUTE };

static bool can_redraw(void)
{
    const char *type = getenv("TERM");
    return isatty(STDERR_FILENO) && type && strcmp(type, "dumb") != 0;
}

void progress_show(struct progress *progress, const char *format, ...)
{
    usec_t now = time_now();
    if (!progress->shown_at && !can_redraw())
        progress->shown_at = now; /* so that short work leaves no line in a log */
    if (progress->quiet || now < progress->shown_at + REDRAW_INTERVAL ||
        (!can_redraw() && now < progress->shown_at + LOG_INTERVAL))
        return;
    progress->shown_at = now;
    char text[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    struct shown line = show(text);
    if (!can_redraw()) {
        say("%s", line.text);
        return;
    }
    /* A line that wraps cannot be redrawn, so it is cut, at the start of a character. */
    for (size_t end = strlen(line.text), room = terminal_of(stderr).width - 3;
         terminal_columns(line.text) > room; line.text[end] = '\0')
        while ((line.text[--end] & 0xc0) == 0x80)
            continue;
    fprintf(stderr, "\r%c %s\033[K", "|/-\\"[progress->frame++ % 4], line.text);
    progress->drawn = true;
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}
