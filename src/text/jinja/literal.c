/* String and number literals, which are Python's. */
#include "text/jinja/lexer.h"
#include "text/jinja/number.h"

static int32_t read_code(struct vm *vm, struct text source, size_t *at, int base, size_t least,
                         size_t most)
{
    uint32_t code = 0;
    size_t count = 0;
    for (; count < most && digit_value(source.data[*at]) < base; count++)
        code = code * (uint32_t)base + (uint32_t)digit_value(source.data[(*at)++]);
    if (count < least || code > 0x10ffff)
        vm_syntax_error(vm, "a bad escape in a string");
    if (code >= 0xd800 && code <= 0xdfff)
        vm_unsupported(vm, "a surrogate in a string");
    return (int32_t)code;
}

/* Reads what follows a backslash; -1 if it stands for nothing. */
static int32_t read_escape(struct vm *vm, struct text source, size_t *at)
{
    static const char letters[] = "\\'\"abfnrtv", meanings[] = "\\'\"\a\b\f\n\r\t\v";
    char c = source.data[*at];
    if (digit_value(c) < 8)
        return read_code(vm, source, at, 8, 1, 3);
    if (c == 'N' || (c & 0x80))
        vm_unsupported(vm, "a backslash before N or a character that is not ASCII");
    if (!c || !(strchr(letters, c) || strchr("xuU\n", c)))
        return '\\';
    ++*at;
    if (strchr(letters, c))
        return meanings[strchr(letters, c) - letters];
    size_t digits = c == 'x' ? 2 : c == 'u' ? 4 : 8;
    return c == '\n' ? -1 : read_code(vm, source, at, 16, digits, digits);
}

struct value literal_string(struct vm *vm, struct text source, size_t *at)
{
    char quote = source.data[(*at)++];
    struct text text = text_of("");
    for (;;) {
        if (*at == source.size)
            vm_syntax_error(vm, "a string is never closed");
        int32_t c = text_next(source, at);
        if (c == quote)
            return value_string(text_of_span(text_span(text))); /* renderings must not grow it */
        if (c == '\\')
            c = read_escape(vm, source, at);
        if (c >= 0)
            text_put_char(vm, &text, c, false);
    }
}

/* Moves past the fraction and the exponent, if there are any. */
static size_t real_end(struct text source, size_t at)
{
    const char *s = source.data;
    if (s[at] == '.' && digit_value(s[at + 1]) < 10)
        at = digits_end(text_span(source), at + 1, 10);
    if (s[at] != 'e' && s[at] != 'E')
        return at;
    size_t exponent = at + 1 + (s[at + 1] == '+' || s[at + 1] == '-');
    return digit_value(s[exponent]) < 10 ? digits_end(text_span(source), exponent, 10) : at;
}

struct value literal_number(struct vm *vm, struct text source, size_t *at)
{
    const char *s = source.data;
    int prefix = s[*at] == '0' ? s[*at + 1] | 0x20 : 0;
    int base = prefix == 'x' ? 16 : prefix == 'o' ? 8 : prefix == 'b' ? 2 : 10;
    size_t start = base == 10 ? *at : *at + 2;
    size_t whole = digits_end(text_span(source), start, base);
    /* In "x.0.1" there are two indexes and no fraction. */
    *at = base == 10 && s[start - 1] != '.' ? real_end(source, whole) : whole;

    struct span spelling = text_span(text_part(source, start, *at));
    struct value v = {.kind = *at > whole ? VALUE_REAL : VALUE_INTEGER};
    bool valid = v.kind == VALUE_REAL ? real_parse(vm, spelling, &v.real)
                                      : integer_parse(vm, spelling, base, &v.integer) &&
                                            (base != 10 || s[start] != '0' || !v.integer);
    if (!valid)
        vm_syntax_error(vm, "a badly written number");
    return v;
}
