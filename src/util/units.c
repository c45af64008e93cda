#include "util/units.h"

#include <ctype.h>
#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

static const char digits[] = "0123456789";

static const char *skip_blanks(const char *text)
{
    return text + strspn(text, " \t");
}

/* Takes a plain decimal number off the front of `*text`: no sign, exponent or hexadecimal. */
static bool take_number(const char **text, long double *number)
{
    const char *end = *text + strspn(*text, digits);
    if (*end == '.')
        end += 1 + strspn(end + 1, digits);
    char *parsed = NULL;
    *number = strtold(*text, &parsed);
    if (end == *text || parsed != end)
        return false;
    *text = skip_blanks(end);
    return true;
}

/* Takes the letters off the front of `*text`, in lower case. False if they do not fit. */
static bool take_word(const char **text, char *word, size_t size)
{
    size_t length = 0;
    for (; isalpha((unsigned char)(*text)[length]); length++) {
        if (length + 1 == size)
            return false;
        word[length] = (char)tolower((unsigned char)(*text)[length]);
    }
    word[length] = '\0';
    *text = skip_blanks(*text + length);
    return true;
}

/* Results stay within off_t, which also leaves the top of the range to callers' special values. */
static int round_into(long double value, uint64_t *out)
{
    if (value + 0.5L >= 0x1p63L)
        return -ERANGE;
    *out = (uint64_t)(value + 0.5L);
    return 0;
}

/* The bytes in one `unit`, or 0 if there is no such unit. */
static uint64_t size_unit(const char *unit)
{
    static const char prefixes[] = "kmgtp";
    if (!*unit || strcmp(unit, "b") == 0 || strcmp(unit, "bytes") == 0)
        return 1;
    const char *prefix = strchr(prefixes, unit[0]);
    const char *rest = unit + 1;
    bool decimal = strcmp(rest, "b") == 0;
    bool binary = !*rest || strcmp(rest, "i") == 0 || strcmp(rest, "ib") == 0;
    if (!prefix || !(decimal || binary))
        return 0;
    uint64_t bytes = 1;
    for (const char *step = prefixes; step <= prefix; step++)
        bytes *= decimal ? 1000 : 1024;
    return bytes;
}

/* A size, which `ending` may follow. */
static int parse_bytes(const char *text, const char *ending, uint64_t *bytes)
{
    long double number = 0;
    char unit[8] = "";
    text = skip_blanks(text);
    if (!take_number(&text, &number) || !take_word(&text, unit, sizeof unit))
        return -EINVAL;
    if (strncasecmp(text, ending, strlen(ending)) == 0)
        text = skip_blanks(text + strlen(ending));
    uint64_t scale = *text ? 0 : size_unit(unit);
    return scale ? round_into(number * (long double)scale, bytes) : -EINVAL;
}

int parse_size(const char *text, uint64_t *bytes)
{
    return parse_bytes(text, "", bytes);
}

int parse_rate(const char *text, uint64_t *bytes)
{
    const char *prefix = strpbrk(text, "KMGTP");
    return prefix && prefix[1] == 'b' ? -EINVAL /* as in "100Mb/s", which means bits */
                                      : parse_bytes(text, "/s", bytes);
}

/* The microseconds in one `unit`, or 0 if there is no such unit. */
static long double time_unit(const char *unit)
{
    static const struct {
        const char *names[5];
        long double microseconds;
    } units[] = {
        {{"us"}, 1},
        {{"ms", "msec"}, MILLISECOND},
        {{"s", "sec", "secs", "second", "seconds"}, SECOND},
        {{"m", "min", "mins", "minute", "minutes"}, MINUTE},
        {{"h", "hr", "hrs", "hour", "hours"}, 3600.0L * SECOND},
        {{"d", "day", "days"}, 86400.0L * SECOND},
        {{"w", "week", "weeks"}, 7 * 86400.0L * SECOND},
    };
    for (size_t i = 0; i < sizeof units / sizeof *units; i++)
        for (size_t j = 0; j < 5 && units[i].names[j]; j++)
            if (strcmp(unit, units[i].names[j]) == 0)
                return units[i].microseconds;
    return 0;
}

/* "M:SS" or "H:MM:SS". */
static int parse_clock(const char *text, usec_t *duration)
{
    long double seconds = 0;
    for (int field = 0; field < 3; field++) {
        long double number = 0;
        if (!take_number(&text, &number) || (field > 0 && number >= 60))
            return -EINVAL;
        seconds = seconds * 60 + number;
        if (!*text)
            return round_into(seconds * SECOND, duration);
        if (*text++ != ':')
            return -EINVAL;
    }
    return -EINVAL;
}

/* Slurm's "D-H", "D-H:MM" or "D-H:MM:SS". */
static int parse_days(const char *text, usec_t *duration)
{
    static const long double seconds_in[] = {86400, 3600, 60, 1};
    long double seconds = 0;
    for (size_t field = 0; field < 4; field++) {
        long double number = 0;
        if (!take_number(&text, &number) ||
            (field > 0 && number * seconds_in[field] >= seconds_in[field - 1]))
            return -EINVAL;
        seconds += number * seconds_in[field];
        if (!*text)
            return round_into(seconds * SECOND, duration);
        if (*text++ != (field ? ':' : '-'))
            return -EINVAL;
    }
    return -EINVAL;
}

int parse_duration(const char *text, usec_t *duration)
{
    text = skip_blanks(text);
    if (strchr(text, '-'))
        return parse_days(text, duration);
    if (strchr(text, ':'))
        return parse_clock(text, duration);
    long double total = 0;
    bool first = true;
    do {
        long double number = 0;
        char unit[8] = "";
        if (!take_number(&text, &number) || !take_word(&text, unit, sizeof unit))
            return -EINVAL;
        /* Only a number that stands alone means seconds: "1h30" is more likely 90 minutes. */
        long double scale = first && !*unit && !*text ? SECOND : time_unit(unit);
        if (scale <= 0)
            return -EINVAL;
        total += number * scale;
        first = false;
    } while (*text);
    return round_into(total, duration);
}

struct quantity format_size(uint64_t bytes)
{
    static const char *const units[] = {"B", "kB", "MB", "GB", "TB", "PB", "EB"};
    double value = (double)bytes;
    size_t unit = 0;
    while (value >= 999.5) {
        value /= 1000;
        unit++;
    }
    struct quantity out;
    int decimals = unit > 0 && value < 9.95 ? 1 : 0;
    (void)snprintf(out.text, sizeof out.text, "%.*f %s", decimals, value, units[unit]);
    return out;
}

/* `count` of the unit `small`, sixty of which make a `large`. */
static struct quantity format_sixtieths(uint64_t count, const char *large, const char *small)
{
    struct quantity out;
    int length = snprintf(out.text, sizeof out.text, "%" PRIu64 " %s", count / 60, large);
    if (count % 60)
        (void)snprintf(out.text + length, sizeof out.text - (size_t)length, " %" PRIu64 " %s",
                       count % 60, small);
    return out;
}

struct quantity format_duration(usec_t duration)
{
    double seconds = usec_to_seconds(duration);
    uint64_t whole = (duration / 500000 + 1) / 2;
    if (whole >= 3600)
        return format_sixtieths((whole + 30) / 60, "h", "min");
    if (whole >= 60)
        return format_sixtieths(whole, "min", "s");
    struct quantity out;
    if (seconds < 0.0995)
        (void)snprintf(out.text, sizeof out.text, "%.0f ms", seconds * 1000);
    else if (seconds < 0.995)
        (void)snprintf(out.text, sizeof out.text, "%.2f s", seconds);
    else
        (void)snprintf(out.text, sizeof out.text, "%.*f s", seconds < 9.95 ? 1 : 0, seconds);
    return out;
}

struct quantity format_seconds(double seconds)
{
    return format_duration(seconds > 0 ? (usec_t)(fmin(seconds, 1e12) * 1e6 + 0.5) : 0);
}

struct quantity format_latency(double seconds)
{
    struct quantity quantity;
    if (!(seconds < 0.0995))
        return format_seconds(seconds);
    if (seconds < 0.0000995)
        snprintf(quantity.text, sizeof quantity.text, "%.0f us", seconds * 1e6);
    else
        snprintf(quantity.text, sizeof quantity.text, "%.2g ms", seconds * 1e3);
    return quantity;
}

struct quantity format_time_from_now(usec_t instant)
{
    static const struct {
        double seconds;
        const char *name;
    } units[] = {{86400, "d"}, {3600, "h"}, {60, "min"}, {1, "s"}};
    struct quantity out = {"-"};
    double seconds = fmin(1e10, fabs(usec_to_seconds(instant) - (double)time(NULL)));
    size_t i = 0;
    while (i < 3 && seconds < 2 * units[i].seconds)
        i++;
    if (instant)
        snprintf(out.text, sizeof out.text, "%.0f %s", seconds / units[i].seconds, units[i].name);
    return out;
}

struct quantity format_count(uint64_t count)
{
    struct quantity quantity = {""};
    char plain[24];
    char *end = quantity.text;
    int length = snprintf(plain, sizeof plain, "%" PRIu64, count);
    for (int i = 0; i < length; i++) {
        if (i && (length - i) % 3 == 0)
            *end++ = ',';
        *end++ = plain[i];
    }
    return quantity;
}
