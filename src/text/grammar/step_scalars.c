/* Reads strings and numbers. */
#include "text/grammar/machine.h"

/* Strings */

enum { BEFORE_QUOTE, IN_STRING };

static bool is_between_characters(const struct frame *f)
{
    return (f->phase == IN_STRING || f->rule->string.raw) && !f->reader.phase;
}

static uint16_t automaton_state(const struct frame *f)
{
    return f->state ? f->state : AUTOMATON_START;
}

static uint32_t characters_left(const struct frame *f)
{
    return f->rule->string.max - f->count;
}

static bool text_is_whole(const struct frame *f)
{
    const struct string_rule *rule = &f->rule->string;
    return is_between_characters(f) && f->count >= rule->min &&
           (!rule->automaton || !rule->automaton->distance[automaton_state(f)]);
}

bool string_is_whole(const struct frame *f)
{
    return f->rule->string.raw && text_is_whole(f);
}

bool string_room(const struct frame *f, struct text_room *out)
{
    if (f->rule->kind != RULE_STRING || !is_between_characters(f))
        return false;
    const struct string_rule *rule = &f->rule->string;
    *out = (struct text_room){characters_left(f), rule->open ? NULL : rule->automaton,
                              automaton_state(f)};
    return true;
}

static bool can_complete_character(const struct frame *f)
{
    const struct automaton *automaton = f->rule->string.automaton;
    if (!automaton)
        return true;
    struct code_range ranges[2];
    for (size_t i = char_reader_ranges(&f->reader, ranges); i-- > 0;)
        if (automaton_can_take(automaton, automaton_state(f), ranges[i], characters_left(f) - 1))
            return true;
    return false;
}

static bool take_character(struct frame *f, uint32_t code)
{
    const struct string_rule *rule = &f->rule->string;
    /* Counting only while it matters leaves the frame, and so the mask, as it was. */
    f->count += f->count < rule->min || rule->max != UNBOUNDED;
    if (!rule->automaton)
        return true;
    f->state = automaton_next(rule->automaton, automaton_state(f), code);
    return rule->automaton->distance[f->state] <= characters_left(f);
}

void step_string(struct machine *m, struct frame f, uint8_t byte)
{
    bool raw = f.rule->string.raw;
    if (!raw && f.phase == BEFORE_QUOTE) {
        f.phase = IN_STRING;
        if (byte == '"')
            machine_emit(m, &f);
    } else if (!raw && byte == '"' && text_is_whole(&f)) {
        machine_leave(m, &f);
    } else if (characters_left(&f)) {
        uint32_t code;
        enum char_reader_result result = char_reader_feed(&f.reader, byte, raw, &code);
        if ((result == CHAR_READ_WHOLE && take_character(&f, code)) ||
            (result == CHAR_READ_PARTIAL && can_complete_character(&f)))
            machine_emit(m, &f);
    }
}

/* Numbers. `at` counts the digits after the point, or those of the exponent. */

enum { BEFORE_NUMBER, AFTER_MINUS, IN_WHOLE, IN_FRACTION, AFTER_E, IN_EXPONENT };
enum { MAX_EXPONENT_DIGITS = 2 };

/* Whether the range has a number of the frame's sign with such a magnitude. Minus zero is none. */
static bool reaches(const struct frame *f, decimal low, decimal high)
{
    return f->negative ? range_meets(&f->rule->number, -high, low ? -low : -1)
                       : range_meets(&f->rule->number, low, high);
}

static decimal magnitude(const struct frame *f)
{
    return f->whole * DECIMAL_ONE + f->fraction;
}

bool number_is_whole(const struct frame *f)
{
    bool has_digits =
        f->phase == IN_WHOLE || ((f->phase == IN_FRACTION || f->phase == IN_EXPONENT) && f->at);
    return has_digits && reaches(f, magnitude(f), magnitude(f));
}

/* The value of a 1 in the last place that has been read after the point. */
static uint64_t last_place(const struct frame *f)
{
    uint64_t unit = DECIMAL_ONE;
    for (uint32_t i = 0; i < f->at; i++)
        unit /= 10;
    return unit;
}

bool number_is_settled(const struct frame *f)
{
    return f->phase == IN_FRACTION && number_is_whole(f) &&
           !reaches(f, magnitude(f) + 1, magnitude(f) + last_place(f) - 1);
}

static bool take_whole_digit(struct frame *f, unsigned digit)
{
    if (f->phase == IN_WHOLE && (!f->whole || f->whole > INT64_MAX / 10))
        return false;
    f->phase = IN_WHOLE;
    f->whole = f->whole * 10 + digit;
    if (!f->whole)
        return reaches(f, 0, DECIMAL_ONE - 1);
    /* Any number of digits may follow. */
    for (decimal unit = DECIMAL_ONE; f->whole * unit <= DECIMAL_MAX; unit *= 10)
        if (reaches(f, f->whole * unit, (f->whole + 1) * unit - 1))
            return true;
    return false;
}

static bool take_fraction_digit(struct frame *f, unsigned digit)
{
    f->at++;
    uint64_t unit = last_place(f);
    f->fraction += digit * unit;
    return unit && reaches(f, magnitude(f), magnitude(f) + unit - 1);
}

static bool take_digit(struct frame *f, unsigned digit)
{
    if (f->phase <= IN_WHOLE)
        return take_whole_digit(f, digit);
    if (f->phase == IN_FRACTION)
        return take_fraction_digit(f, digit);
    f->phase = IN_EXPONENT;
    return ++f->at <= MAX_EXPONENT_DIGITS;
}

static bool take_mark(struct frame *f, uint8_t byte)
{
    const struct range *range = &f->rule->number;
    if (byte == '-' && f->phase == BEFORE_NUMBER) {
        f->phase = AFTER_MINUS;
        f->negative = true;
        return reaches(f, 0, DECIMAL_MAX);
    }
    if (byte == '.' && f->phase == IN_WHOLE && !range->integer) {
        f->phase = IN_FRACTION;
        return reaches(f, magnitude(f), magnitude(f) + DECIMAL_ONE - 1);
    }
    if ((byte == 'e' || byte == 'E') && f->phase < AFTER_E && !range->integer && !range->bounded &&
        number_is_whole(f)) {
        f->phase = AFTER_E;
        f->at = 0;
        return true;
    }
    if ((byte == '+' || byte == '-') && f->phase == AFTER_E) {
        f->phase = IN_EXPONENT;
        return true;
    }
    return false;
}

void step_number(struct machine *m, struct frame f, uint8_t byte)
{
    if (byte >= '0' && byte <= '9' ? take_digit(&f, byte - '0') : take_mark(&f, byte))
        machine_emit(m, &f);
}
