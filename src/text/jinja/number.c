#include "text/jinja/number.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void fail_integer_overflow(struct vm *vm)
{
    vm_unsupported(vm, "an integer beyond 64 bits");
}

int digit_value(char c)
{
    if (c >= '0' && c <= '9')
        return c - '0';
    int lower = c | 0x20;
    return lower >= 'a' && lower <= 'f' ? lower - 'a' + 10 : 16;
}

size_t digits_end(struct span text, size_t at, int base)
{
    size_t end = at;
    while (at < text.size && digit_value(text.data[at]) < base) {
        end = ++at;
        at += at < text.size && text.data[at] == '_';
    }
    return end;
}

/* Returns whether it was a minus. */
static bool take_sign(struct span *text)
{
    if (!text->size || (text->data[0] != '-' && text->data[0] != '+'))
        return false;
    text->size--;
    return *text->data++ == '-';
}

bool integer_parse(struct vm *vm, struct span text, int base, int64_t *out)
{
    vm_spend(vm, text.size);
    int sign = take_sign(&text) ? -1 : 1;
    if (!text.size || digits_end(text, 0, base) != text.size)
        return false;
    *out = 0;
    for (size_t i = 0; i < text.size; i++)
        if (text.data[i] != '_' &&
            (__builtin_mul_overflow(*out, base, out) ||
             __builtin_add_overflow(*out, sign * digit_value(text.data[i]), out)))
            fail_integer_overflow(vm);
    return true;
}

static bool is_word(struct span text, const char *word)
{
    return text.size == strlen(word) && !strncasecmp(text.data, word, text.size);
}

/* Hands strtod "DIGITSeEXPONENT", since the locale decides what a decimal point is. */
static bool parse_decimal(struct vm *vm, struct span text, double *out)
{
    size_t point = digits_end(text, 0, 10), end = point;
    if (end < text.size && text.data[end] == '.')
        end = digits_end(text, end + 1, 10);
    int64_t exponent = 0;
    if (end < text.size &&
        ((text.data[end] | 0x20) != 'e' ||
         !integer_parse(vm, (struct span){text.data + end + 1, text.size - end - 1}, 10,
                        &exponent)))
        return false;

    enum { EXPONENT_SIZE = 24 };
    char *digits = vm_alloc(vm, 1, end + EXPONENT_SIZE);
    size_t count = 0;
    for (size_t i = 0; i < end; i++)
        if (digit_value(text.data[i]) < 10) {
            digits[count++] = text.data[i];
            exponent -= i > point && exponent > INT64_MIN;
        }
    snprintf(digits + count, EXPONENT_SIZE, "e%" PRId64, exponent);
    *out = strtod(digits, NULL);
    return count > 0;
}

bool real_parse(struct vm *vm, struct span text, double *out)
{
    vm_spend(vm, 16 + text.size);
    bool negative = take_sign(&text);
    if (is_word(text, "inf") || is_word(text, "infinity"))
        *out = INFINITY;
    else if (is_word(text, "nan"))
        *out = NAN;
    else if (!parse_decimal(vm, text, out))
        return false;
    *out = negative ? -*out : *out;
    return true;
}

/* digits * 10^exponent */
struct decimal {
    uint64_t digits;
    int exponent;
};

static struct decimal round_to_digits(double x, int count)
{
    char text[REAL_TEXT_SIZE];
    snprintf(text, sizeof text, "%.*e", count - 1, x);
    struct decimal d = {0};
    const char *c = text;
    for (; *c != 'e'; c++)
        if (digit_value(*c) < 10)
            d.digits = 10 * d.digits + (uint64_t)digit_value(*c);
    d.exponent = (int)strtol(c + 1, NULL, 10) - (count - 1);
    return d;
}

static bool reads_as(struct decimal d, double x)
{
    char text[REAL_TEXT_SIZE];
    snprintf(text, sizeof text, "%" PRIu64 "e%d", d.digits, d.exponent);
    return strtod(text, NULL) == x;
}

static struct decimal shortest(struct vm *vm, double x)
{
    for (int count = 1;; count++) {
        vm_spend(vm, 64);
        struct decimal d = round_to_digits(x, count);
        if (count == 17 || reads_as(d, x))
            return d;
        /* Above a power of two, doubles are twice as far apart as below it. */
        d.digits++;
        if (reads_as(d, x))
            return d;
    }
}

void real_format(struct vm *vm, double x, char out[REAL_TEXT_SIZE])
{
    static const char zeros[] = "0000000000000000";
    const char *sign = signbit(x) && !isnan(x) ? "-" : "";
    if (!isfinite(x)) {
        snprintf(out, REAL_TEXT_SIZE, "%s%s", sign, isnan(x) ? "nan" : "inf");
        return;
    }
    struct decimal d = shortest(vm, fabs(x));
    char digits[21];
    int count = snprintf(digits, sizeof digits, "%" PRIu64, d.digits);
    int point = count + d.exponent; /* how many digits stand before it */
    if (point < -3 || point > 16)
        snprintf(out, REAL_TEXT_SIZE, "%s%c%s%se%+03d", sign, digits[0], count > 1 ? "." : "",
                 digits + 1, point - 1);
    else if (point <= 0)
        snprintf(out, REAL_TEXT_SIZE, "%s0.%.*s%s", sign, -point, zeros, digits);
    else if (point >= count)
        snprintf(out, REAL_TEXT_SIZE, "%s%s%.*s.0", sign, digits, point - count, zeros);
    else
        snprintf(out, REAL_TEXT_SIZE, "%s%.*s.%.17s", sign, point, digits, digits + point);
}
