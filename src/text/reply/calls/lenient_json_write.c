/* JSON's spellings. The spacing and escapes are those of the templates' tojson, so that a call
 * which comes back in the history is rendered as the model wrote it. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "text/reply/calls/lenient_json.h"

enum { NUMBER_LIMIT = 512 }; /* A number has fewer bytes than this. */

static bool take_digits(const char **at)
{
    size_t count = strspn(*at, "0123456789");
    *at += count;
    return count;
}

bool is_json_number(struct span text)
{
    char copy[NUMBER_LIMIT];
    if (!text.size || text.size >= sizeof copy)
        return false;
    memcpy(copy, text.data, text.size);
    copy[text.size] = '\0';
    const char *at = copy + (*copy == '-');
    if (*at == '0')
        at++;
    else if (!take_digits(&at))
        return false;
    if (*at == '.') {
        at++;
        if (!take_digits(&at))
            return false;
    }
    if (*at == 'e' || *at == 'E') {
        at += at[1] == '+' || at[1] == '-' ? 2 : 1;
        if (!take_digits(&at))
            return false;
    }
    return at == copy + text.size && isfinite(strtod(copy, NULL));
}

const char *json_keyword(struct span text)
{
    static const char *const spellings[][2] = {
        {"true", "True"}, {"false", "False"}, {"null", "None"}};
    for (size_t i = 0; i < COUNT_OF(spellings); i++)
        if (span_equals(text, spellings[i][0]) || span_equals(text, spellings[i][1]))
            return spellings[i][0];
    return NULL;
}

void write_escaped(struct bytes *out, struct span text)
{
    static const char specials[] = "\"\\\b\f\n\r\t", letters[] = "\"\\bfnrt";
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        const char *special = memchr(specials, c, sizeof specials - 1);
        if (special)
            bytes_append(out, (const char[]){'\\', letters[special - specials]}, 2);
        else if ((unsigned char)c < ' ')
            bytes_printf(out, "\\u%04x", (unsigned)c);
        else
            bytes_append(out, &c, 1);
    }
}

void write_quoted(struct bytes *out, struct span text)
{
    bytes_puts(out, "\"");
    write_escaped(out, text);
    bytes_puts(out, "\"");
}

/* A NUL becomes U+FFFD: Jansson, for one, refuses it in a key. */
static void write_key(struct bytes *out, struct span key)
{
    bytes_puts(out, "\"");
    for (size_t i = 0; i < key.size; i++)
        write_escaped(out,
                      key.data[i] ? (struct span){key.data + i, 1} : (struct span){"\ufffd", 3});
    bytes_puts(out, "\": ");
}

void lenient_json_write(struct bytes *out, bool *comma, struct lenient_json_event event)
{
    enum lenient_json_kind kind = event.kind;
    if (*comma && kind != LENIENT_JSON_CLOSE)
        bytes_puts(out, ", ");
    *comma = kind == LENIENT_JSON_CLOSE || kind == LENIENT_JSON_STRING_END ||
             kind == LENIENT_JSON_LITERAL || kind == LENIENT_JSON_WORD;
    if (kind == LENIENT_JSON_KEY)
        write_key(out, event.text);
    else if (kind == LENIENT_JSON_WORD)
        write_quoted(out, event.text);
    else if (kind == LENIENT_JSON_TEXT)
        write_escaped(out, event.text);
    else if (kind == LENIENT_JSON_STRING || kind == LENIENT_JSON_STRING_END)
        bytes_puts(out, "\"");
    else
        bytes_append(out, event.text.data, event.text.size);
}
