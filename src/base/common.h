/* Small arithmetic and compiler helpers that every layer uses. */
#ifndef TRIT_BASE_COMMON_H
#define TRIT_BASE_COMMON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef _WIN32
#include "base/os/windows/libc.h"
#endif

#define COUNT_OF(array) (sizeof(array) / sizeof((array)[0]))
#define PRINTF_LIKE(fmt, first) __attribute__((format(printf, fmt, first)))

static inline size_t min_size(size_t a, size_t b)
{
    return a < b ? a : b;
}

static inline size_t max_size(size_t a, size_t b)
{
    return a > b ? a : b;
}

static inline size_t ceil_div(size_t n, size_t unit)
{
    return (n + unit - 1) / unit;
}

static inline size_t round_up(size_t n, size_t unit)
{
    return ceil_div(n, unit) * unit;
}

#endif
