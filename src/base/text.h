/* Users' text, made safe to show. */
#pragma once

struct shown {
    char text[1024];
};

/* `text` on one line, with control characters and bytes that are not UTF-8 as escapes, so that it
 * cannot disturb a terminal. Text that is too long loses its middle. */
struct shown show(const char *text);
