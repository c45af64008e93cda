#include "view/progress.h"

#include "util/clock.h"
#include "util/text.h"
#include "view/message.h"
#include "view/terminal.h"

#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

static const double redraw = 0.1, log_interval = 60;

static bool can_redraw(void)
{
    const char *type = getenv("TERM");
    return isatty(STDERR_FILENO) && type && strcmp(type, "dumb") != 0;
}

void progress_show(struct progress *progress, const char *format, ...)
{
    double now = clock_now();
    if (progress->shown_at <= 0 && !can_redraw())
        progress->shown_at = now;
    if (progress->quiet || now < progress->shown_at + redraw ||
        (!can_redraw() && now < progress->shown_at + log_interval))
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
    /* A line that wrapped could not be redrawn. */
    for (size_t end = strlen(line.text), room = terminal_of(stderr).width - 3;
         terminal_columns(line.text) > room; line.text[end] = '\0')
        while ((line.text[--end] & 0xc0) == 0x80)
            continue;
    fprintf(stderr, "\r%c %s\033[K", "|/-\\"[progress->turn++ % 4], line.text);
    progress->drawn = true;
}

void progress_clear(struct progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}
