#include "text/reply/calls/typed.h"

#include <math.h>
#include <string.h>

#include "base/json.h"
#include "text/reply/calls/lenient_json.h"

static bool write_json(struct bytes *out, struct span text, enum lenient_json_repair allowed)
{
    struct lenient_json reader = {0};
    struct scan s = scan_of(text);
    size_t start = out->size;
    bool comma = false;
    for (struct lenient_json_event e;
         (e = lenient_json_next(&reader, &s)).kind != LENIENT_JSON_DONE;)
        lenient_json_write(out, &comma, e);
    out->failed |= reader.word.failed;
    bytes_free(&reader.word);
    bool fits = reader.repair <= allowed && s.at == s.end;
    if (!fits)
        bytes_truncate(out, start);
    return fits;
}

static const char *keyword_in_any_case(struct span text)
{
    static const char *const words[] = {"true", "false", "null"};
    for (size_t i = 0; i < COUNT_OF(words); i++)
        if (text.size == strlen(words[i]) && !strncasecmp(text.data, words[i], text.size))
            return words[i];
    return NULL;
}

static bool write_keyword(struct bytes *out, struct span text, unsigned types)
{
    const char *keyword = json_keyword(text);
    if (!keyword && !(types & TYPE_STRING))
        keyword = keyword_in_any_case(text);
    bool fits = keyword && types & (*keyword == 'n' ? TYPE_NULL : TYPE_BOOLEAN);
    if (fits)
        bytes_puts(out, keyword);
    return fits;
}

static bool is_digit(char c)
{
    return c >= '0' && c <= '9';
}

/* Gives +5, 007, .5 and 5. JSON's spelling. */
static void respell_number(struct bytes *out, struct span text)
{
    const char *at = text.data, *end = at + text.size;
    if (*at == '-')
        bytes_append(out, at, 1);
    at += (*at == '-' || *at == '+') && text.size > 1 && at[1] != '-';
    while (end - at > 1 && *at == '0' && is_digit(at[1]))
        at++;
    if (end - at > 1 && *at == '.')
        bytes_puts(out, "0");
    end -= end - at > 1 && end[-1] == '.';
    bytes_append(out, at, (size_t)(end - at));
}

/* Respells the number that ends `out` as an integer, if it is one. Without an exponent this is done
 * on the digits, of which a double would keep too few. */
static bool make_integer(struct bytes *out, size_t start)
{
    const char *number = out->data + start;
    if (strpbrk(number, "eE")) {
        json_t *parsed = NULL; /* strtod would depend on the locale. */
        out->failed = json_parse(span_of(number), JSON_DECODE_ANY, &parsed, NULL) == TRIT_E_NOMEM;
        double value = parsed ? json_number_value(parsed) : NAN;
        json_decref(parsed);
        if (value != floor(value) || fabs(value) > 0x1p53)
            return false;
        bytes_truncate(out, start);
        bytes_printf(out, "%.0f", value);
        return true;
    }
    const char *point = strchr(number, '.');
    if (point && point[1 + strspn(point + 1, "0")])
        return false;
    if (point)
        bytes_truncate(out, (size_t)(point - out->data));
    return true;
}

static bool write_number(struct bytes *out, struct span text, unsigned types)
{
    size_t start = out->size;
    if (types & TYPE_STRING)
        bytes_append(out, text.data, text.size);
    else
        respell_number(out, text);
    bool fits = !out->failed && is_json_number((struct span){out->data + start, out->size - start});
    fits = fits && ((types & TYPE_INTEGER && make_integer(out, start)) || types & TYPE_NUMBER);
    if (!fits)
        bytes_truncate(out, start);
    return fits;
}

bool write_typed(struct bytes *out, struct span text, unsigned types)
{
    text = span_trim(text);
    if (!text.size)
        return false;
    if (!types)
        return write_json(out, text, REPAIR_NONE);
    char first = *text.data;
    if (first == '[' || first == '{')
        return types & (first == '[' ? TYPE_ARRAY : TYPE_OBJECT) &&
               write_json(out, text, types & TYPE_STRING ? REPAIR_NONE : REPAIR_CERTAIN);
    if (!(types & TYPE_STRING) && text.size > 2 && first == '"' && text.data[text.size - 1] == '"')
        text = (struct span){text.data + 1, text.size - 2};
    return write_keyword(out, text, types) || write_number(out, text, types);
}

bool write_unquoted_list(struct bytes *out, struct span text, unsigned types, unsigned item_types)
{
    text = span_trim(text);
    if (!(types & TYPE_ARRAY) || types & TYPE_STRING || item_types != TYPE_STRING ||
        text.size < 2 || *text.data != '[' || text.data[text.size - 1] != ']')
        return false;
    const char *end = text.data + text.size - 1;
    for (const char *at = text.data + 1; at < end; at++)
        if (strchr("\"'[]{}", *at))
            return false;
    bool comma = false;
    bytes_puts(out, "[");
    for (const char *at = text.data + 1; at < end;) {
        size_t size = 0;
        while (at + size < end && at[size] != ',' && at[size] != '\n')
            size++;
        struct lenient_json_event item = {LENIENT_JSON_WORD, span_trim((struct span){at, size})};
        if (item.text.size)
            lenient_json_write(out, &comma, item);
        at += size + 1;
    }
    bytes_puts(out, "]");
    return true;
}
