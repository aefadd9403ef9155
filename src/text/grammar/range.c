#include "text/grammar/range.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { PLACES = 18 };

/* From here up, every double is a whole number. */
static const double WHOLE = 0x1p53;

/* The decimals on either side of a number; they are equal if it is one. */
struct bracket {
    decimal below, above;
};

/* Of the shortest digits that read back as `x`: those that the schema's author wrote. */
static struct bracket bracket_digits(double x)
{
    char text[32];
    int places = DBL_DIG - 1;
    do
        snprintf(text, sizeof text, "%.*e", places, fabs(x));
    while (strtod(text, NULL) != fabs(x) && ++places < DBL_DECIMAL_DIG);

    decimal digits = 0;
    const char *c = text;
    for (; *c != 'e'; c++)
        if (*c >= '0' && *c <= '9')
            digits = digits * 10 + (*c - '0');
    long shift = strtol(c + 1, NULL, 10) - places + PLACES;
    bool inexact = false;
    for (; shift > 0; shift--)
        digits *= 10;
    for (; shift < 0; shift++, digits /= 10)
        inexact |= digits % 10 != 0;
    return x < 0 ? (struct bracket){-digits - inexact, -digits}
                 : (struct bracket){digits, digits + inexact};
}

/* Of the number or, if `side` is 1 or -1, of its neighbour on that side. */
static struct bracket bracket(const json_t *number, int side)
{
    double x = json_number_value(number);
    if (fabs(x) < WHOLE)
        return bracket_digits(side ? nextafter(x, side * WHOLE) : x);
    decimal whole = json_is_integer(number) ? (decimal)json_integer_value(number)
                                            : (decimal)fmax(fmin(x, 0x1p64), -0x1p64);
    return (struct bracket){(whole + side) * DECIMAL_ONE, (whole + side) * DECIMAL_ONE};
}

static decimal larger(decimal a, decimal b)
{
    return a > b ? a : b;
}

static decimal smaller(decimal a, decimal b)
{
    return a < b ? a : b;
}

struct range range_all(bool integer)
{
    return (struct range){-DECIMAL_MAX, DECIMAL_MAX, integer ? DECIMAL_ONE : 1, integer, false};
}

void range_raise_min(struct range *r, const json_t *bound, bool exclusive)
{
    r->min = larger(r->min, bracket(bound, exclusive ? 1 : 0).above);
    r->bounded = true;
}

void range_lower_max(struct range *r, const json_t *bound, bool exclusive)
{
    r->max = smaller(r->max, bracket(bound, exclusive ? -1 : 0).below);
    r->bounded = true;
}

static decimal common_divisor(decimal a, decimal b)
{
    return b ? common_divisor(b, a % b) : a;
}

bool range_require_multiple(struct range *r, const json_t *step)
{
    struct bracket wanted = bracket(step, 0);
    if (wanted.below <= 0 || wanted.below != wanted.above)
        return false;
    decimal factor = wanted.below / common_divisor(wanted.below, r->step);
    if (factor > DECIMAL_MAX / r->step)
        return false;
    r->step *= factor;
    r->bounded = true;
    return true;
}

bool range_meets(const struct range *r, decimal low, decimal high)
{
    low = larger(low, r->min);
    high = smaller(high, r->max);
    return low <= high && high - (high % r->step + r->step) % r->step >= low;
}

bool range_has(const struct range *r, const json_t *number)
{
    struct bracket b = bracket(number, 0);
    if (b.below != b.above && r->step > 1)
        return false;
    return !r->bounded || (range_meets(r, b.below, b.below) && range_meets(r, b.above, b.above));
}
