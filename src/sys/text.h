/* Numbers as text, without stdio or the locale, neither of which a signal handler may use. */
#pragma once

#include <stdint.h>
#include <string.h>

/* Writes a number without a NUL, and returns where it ends. */
static inline char *put_decimal(char *start, unsigned number)
{
    char *end = start + 1;
    for (unsigned rest = number / 10; rest; rest /= 10)
        end++;
    for (char *at = end; at > start; number /= 10)
        *--at = (char)('0' + number % 10);
    return end;
}

/* Reads a number whose digits are `digits`, and steps over it and the character that ends it. */
static inline uint64_t take_digits(const char **text, const char *digits)
{
    uint64_t value = 0;
    for (const char *digit; **text && (digit = strchr(digits, *(*text)++));)
        value = value * strlen(digits) + (uint64_t)(digit - digits);
    return value;
}

static inline uint64_t take_decimal(const char **text)
{
    return take_digits(text, "0123456789");
}

static inline uint64_t take_hex(const char **text)
{
    return take_digits(text, "0123456789abcdef");
}
