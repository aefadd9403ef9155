#include "text/grammar/char_reader.h"

#include <string.h>

enum phase { BETWEEN, UTF8, ESCAPE, HEX, PAIR };
enum { FIRST_HALF = 0xd800, SECOND_HALF = 0xdc00, AFTER_HALVES = 0xe000 };

static bool clip(struct code_range *range, uint32_t low, uint32_t high)
{
    range->low = range->low > low ? range->low : low;
    range->high = range->high < high ? range->high : high;
    return range->low <= range->high;
}

/* Drops NUL, and tells whether more than surrogates are left. */
static bool clip_to_characters(struct code_range *range)
{
    return clip(range, 1, CODE_MAX) && (range->low < FIRST_HALF || range->high >= AFTER_HALVES);
}

static uint32_t join_halves(uint32_t first, uint32_t second)
{
    return 0x10000 + ((first - FIRST_HALF) << 10) + (second - SECOND_HALF);
}

size_t char_reader_ranges(const struct char_reader *l, struct code_range out[2])
{
    static const uint32_t LEAST_OF_SIZE[] = {0, 0, 0x80, 0x800, 0x10000};
    unsigned bits = l->left * (l->phase == UTF8 ? 6 : 4);
    struct code_range range = {l->code << bits, ((l->code + 1) << bits) - 1};
    out[0] = range;
    if (l->phase == UTF8)
        return clip(out, LEAST_OF_SIZE[l->first], CODE_MAX) && clip_to_characters(out);
    if (l->first) {
        if (!clip(&range, SECOND_HALF, AFTER_HALVES - 1))
            return 0;
        out[0].low = join_halves(l->first, range.low);
        out[0].high = join_halves(l->first, range.high);
        return 1;
    }
    size_t count = clip_to_characters(out);
    if (clip(&range, FIRST_HALF, SECOND_HALF - 1))
        out[count++] = (struct code_range){join_halves(range.low, SECOND_HALF),
                                           join_halves(range.high, AFTER_HALVES - 1)};
    return count;
}

static enum char_reader_result whole(struct char_reader *l, uint32_t value, uint32_t *code)
{
    *l = (struct char_reader){0};
    *code = value;
    return CHAR_READ_WHOLE;
}

/* After some bits have been added. */
static enum char_reader_result settle(struct char_reader *l, uint32_t *code)
{
    struct code_range ranges[2];
    if (!char_reader_ranges(l, ranges))
        return CHAR_READ_INVALID;
    if (l->left)
        return CHAR_READ_PARTIAL;
    if (ranges[0].low == ranges[0].high)
        return whole(l, ranges[0].low, code);
    *l = (struct char_reader){.first = (uint16_t)l->code, .phase = PAIR, .left = 4};
    return CHAR_READ_PARTIAL;
}

static enum char_reader_result begin(struct char_reader *l, uint8_t byte, bool raw, uint32_t *code)
{
    if (byte == '\\' && !raw) {
        *l = (struct char_reader){.phase = ESCAPE, .left = 4};
        return CHAR_READ_PARTIAL;
    }
    if (byte < 0x80)
        return (raw ? byte : byte >= ' ' && byte != '"') ? whole(l, byte, code) : CHAR_READ_INVALID;
    if (byte < 0xc0 || byte >= 0xf8)
        return CHAR_READ_INVALID;
    uint8_t size = byte < 0xe0 ? 2 : byte < 0xf0 ? 3 : 4;
    *l = (struct char_reader){byte & (0x7fU >> size), size, UTF8, (uint8_t)(size - 1)};
    return settle(l, code);
}

static enum char_reader_result escape(struct char_reader *l, uint8_t byte, uint32_t *code)
{
    static const char NAMES[] = "\"\\/bfnrt", MEANINGS[] = "\"\\/\b\f\n\r\t";
    if (byte == 'u') {
        l->phase = HEX;
        return CHAR_READ_PARTIAL;
    }
    const char *name = byte && !l->first ? strchr(NAMES, byte) : NULL;
    return name ? whole(l, (uint32_t)MEANINGS[name - NAMES], code) : CHAR_READ_INVALID;
}

static enum char_reader_result hex_digit(struct char_reader *l, uint8_t byte, uint32_t *code)
{
    unsigned lower = byte | 0x20U;
    bool is_decimal = byte >= '0' && byte <= '9';
    if (!is_decimal && (lower < 'a' || lower > 'f'))
        return CHAR_READ_INVALID;
    l->code = l->code << 4 | (is_decimal ? lower - '0' : lower - 'a' + 10);
    l->left--;
    return settle(l, code);
}

enum char_reader_result char_reader_feed(struct char_reader *l, uint8_t byte, bool raw,
                                         uint32_t *code)
{
    switch (l->phase) {
    case BETWEEN:
        return begin(l, byte, raw, code);
    case UTF8:
        l->code = l->code << 6 | (byte & 0x3fU);
        l->left--;
        return (byte & 0xc0) == 0x80 ? settle(l, code) : CHAR_READ_INVALID;
    case ESCAPE:
        return escape(l, byte, code);
    case HEX:
        return hex_digit(l, byte, code);
    default:
        l->phase = ESCAPE;
        return byte == '\\' ? CHAR_READ_PARTIAL : CHAR_READ_INVALID;
    }
}
