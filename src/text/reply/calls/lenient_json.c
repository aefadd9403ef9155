/* Each step either returns an event, or returns AGAIN having consumed input or changed place. */
#include "text/reply/calls/lenient_json.h"

#include <string.h>
#include <utf8proc.h>

#include "text/reply/calls/tools.h"

static const struct lenient_json_event WAIT = {LENIENT_JSON_WAIT, {"", 0}},
                                       AGAIN = {LENIENT_JSON_WAIT, {NULL, 0}};

static struct lenient_json_event event(enum lenient_json_kind kind, const char *text)
{
    return (struct lenient_json_event){kind, {text, strlen(text)}};
}

static void note(struct lenient_json *l, enum lenient_json_repair repair)
{
    if (repair > l->repair)
        l->repair = repair;
}

static bool in_object(const struct lenient_json *l)
{
    return l->depth && l->closers[l->depth - 1] == '}';
}

/* Within a call, the end of the stream ends nothing: the reader waits, and its caller decides. */
static enum scan_match sees_end(const struct lenient_json *l, const struct scan *s)
{
    if (!l->in_call)
        return scan_sees(s, PATTERNS("$"));
    return s->at == s->end ? MATCH_LATER
                           : scan_sees(s, PATTERNS(CALL_CLOSE, CALL_OPEN, "</function>"));
}

static struct lenient_json_event end_key(struct lenient_json *l, struct span key)
{
    l->place = AT_COLON;
    return (struct lenient_json_event){LENIENT_JSON_KEY, key};
}

/* Strings */

static struct lenient_json_event end_string(struct lenient_json *l)
{
    if (l->in_key)
        return end_key(l, bytes_span(&l->word));
    l->place = AT_COMMA;
    return event(LENIENT_JSON_STRING_END, "");
}

static struct lenient_json_event string_text(struct lenient_json *l, struct span text)
{
    if (!l->in_key)
        return (struct lenient_json_event){LENIENT_JSON_TEXT, text};
    bytes_append(&l->word, text.data, text.size);
    return AGAIN;
}

/* A quote ends a string if what follows could follow one. Any other was meant to be escaped. */
static enum scan_match quote_closes(const struct lenient_json *l, struct scan after)
{
    static const char *const in_member[] = {
        "~",     " }",   " $",     " ,~",  " , \"",    " , '",         " , }",          " , $",
        " , </", " , ,", " , @ :", " ] }", " \"@\" :", " </function>", " </tool_call>", NULL,
    };
    static const char *const in_item[] = {"~", " ,", " ]", " }", " $", "\n \"", " </tool_call>",
                                          NULL};
    after.at++;
    if (l->in_key || !l->depth)
        return MATCH_YES;
    return scan_sees(&after, in_object(l) ? in_member : in_item);
}

/* Takes a backslash, a u and four hexadecimal digits. */
static enum scan_match take_code_unit(struct scan *s, int32_t *unit)
{
    static const char digits[] = "0123456789abcdefABCDEF";
    struct scan look = *s;
    enum scan_match match = scan_take(&look, PATTERNS("\\\\u"), NULL);
    *unit = 0;
    for (int i = 0; match == MATCH_YES && i < 4; i++) {
        if (look.at == look.end)
            return scan_waits(&look) ? MATCH_LATER : MATCH_NO;
        const char *digit = memchr(digits, *look.at++, sizeof digits - 1);
        if (!digit)
            return MATCH_NO;
        int32_t value = (int32_t)(digit - digits);
        *unit = *unit * 16 + (value < 16 ? value : value - 6);
    }
    if (match == MATCH_YES)
        *s = look;
    return match;
}

/* Half of a surrogate pair becomes U+FFFD. */
static enum scan_match take_code_point(struct scan *s, int32_t *code)
{
    struct scan look = *s;
    enum scan_match match = take_code_unit(&look, code);
    if (match != MATCH_YES)
        return match;
    if (*code >> 10 == 0xd800 >> 10) {
        struct scan pair = look;
        int32_t low;
        match = take_code_unit(&pair, &low);
        if (match == MATCH_LATER)
            return match;
        if (match == MATCH_YES && low >> 10 == 0xdc00 >> 10) {
            *code = 0x10000 + (*code - 0xd800) * 1024 + (low - 0xdc00);
            look = pair;
        }
    }
    if (*code >= 0xd800 && *code <= 0xdfff)
        *code = 0xfffd;
    *s = look;
    return MATCH_YES;
}

/* A backslash that starts no escape, as in a regular expression, stands for itself. */
static struct lenient_json_event read_escape(struct lenient_json *l, struct scan *s)
{
    static const char letters[] = "\"\\/bfnrt'", meanings[] = "\"\\/\b\f\n\r\t'";
    int32_t code;
    enum scan_match match = take_code_point(s, &code);
    if (match == MATCH_LATER)
        return WAIT;
    if (match == MATCH_YES) {
        size_t size = (size_t)utf8proc_encode_char(code, (utf8proc_uint8_t *)l->decoded);
        return string_text(l, (struct span){l->decoded, size});
    }
    const char *letter = s->end - s->at > 1 ? memchr(letters, s->at[1], sizeof letters - 1) : NULL;
    if (!letter || *letter == '\'')
        note(l, REPAIR_CERTAIN);
    if (!letter)
        return string_text(l, scan_next(s, 1));
    s->at += 2;
    return string_text(l, (struct span){meanings + (letter - letters), 1});
}

static struct lenient_json_event read_string(struct lenient_json *l, struct scan *s)
{
    /* No sound string holds a raw newline, so this is the end of the call and not of a value. */
    enum scan_match end = l->in_call && s->at < s->end
                              ? scan_sees(s, PATTERNS("\n" CALL_CLOSE " $"))
                              : sees_end(l, s);
    if (end == MATCH_LATER)
        return WAIT;
    if (end == MATCH_YES) {
        note(l, REPAIR_GUESSED);
        return end_string(l);
    }
    if (*s->at == '\\')
        return read_escape(l, s);
    if (*s->at == l->quote) {
        enum scan_match closes = quote_closes(l, *s);
        if (closes == MATCH_LATER)
            return WAIT;
        if (closes == MATCH_YES) {
            s->at++;
            return end_string(l);
        }
        note(l, REPAIR_GUESSED);
    }
    if ((unsigned char)*s->at < ' ')
        note(l, REPAIR_CERTAIN);
    size_t size = 1;
    while (s->at + size < s->end && (unsigned char)s->at[size] >= ' ' &&
           !strchr("\"'\\<", s->at[size]))
        size++;
    return string_text(l, scan_next(s, size));
}

/* Unquoted keys and values */

static struct lenient_json_event end_word(struct lenient_json *l)
{
    struct span word = span_trim(bytes_span(&l->word));
    if (l->in_key) {
        note(l, REPAIR_CERTAIN);
        return end_key(l, word);
    }
    l->place = AT_COMMA;
    const char *keyword = json_keyword(word);
    if (keyword) {
        note(l, span_equals(word, keyword) ? REPAIR_NONE : REPAIR_CERTAIN);
        return event(LENIENT_JSON_LITERAL, keyword);
    }
    if (is_json_number(word))
        return (struct lenient_json_event){LENIENT_JSON_LITERAL, word};
    note(l, REPAIR_GUESSED);
    return (struct lenient_json_event){LENIENT_JSON_WORD, word};
}

static struct lenient_json_event read_word(struct lenient_json *l, struct scan *s)
{
    enum scan_match end = sees_end(l, s);
    if (end == MATCH_LATER)
        return WAIT;
    if (end == MATCH_YES || (*s->at && strchr(l->in_key ? ",}]\n\":" : ",}]\n\"", *s->at)))
        return end_word(l);
    bytes_append(&l->word, s->at++, 1);
    return AGAIN;
}

/* Structure */

static struct lenient_json_event start_item(struct lenient_json *l, struct scan *s)
{
    char c = *s->at;
    l->in_key = l->place == AT_KEY;
    l->after_comma = false;
    bytes_truncate(&l->word, 0);
    if (c == '"' || c == '\'') {
        note(l, c == '"' ? REPAIR_NONE : REPAIR_CERTAIN);
        l->quote = *s->at++;
        l->place = IN_STRING;
        return l->in_key ? AGAIN : event(LENIENT_JSON_STRING, "");
    }
    if (l->in_key && c == '{') { /* The brace is doubled, as in a format string. */
        note(l, REPAIR_GUESSED);
        s->at++;
        return AGAIN;
    }
    if (!l->in_key && (c == '{' || c == '[') && l->depth < LENIENT_JSON_DEPTH) {
        l->closers[l->depth++] = c == '{' ? '}' : ']';
        l->place = c == '{' ? AT_KEY : AT_VALUE;
        return (struct lenient_json_event){LENIENT_JSON_OPEN, scan_next(s, 1)};
    }
    l->place = IN_WORD;
    return AGAIN;
}

/* `c` is the bracket found, or 0 at the end of the input. One that suits the level above is left
 * for that level. */
static struct lenient_json_event close_level(struct lenient_json *l, struct scan *s, char c)
{
    char expected = l->closers[--l->depth];
    note(l, c != expected ? REPAIR_GUESSED : l->after_comma ? REPAIR_CERTAIN : REPAIR_NONE);
    if (c && (c == expected || !l->depth || l->closers[l->depth - 1] != c))
        s->at++;
    l->place = AT_COMMA;
    l->after_comma = false;
    return event(LENIENT_JSON_CLOSE, expected == '}' ? "}" : "]");
}

/* At a comma, a closing bracket or the end of the input. */
static struct lenient_json_event read_boundary(struct lenient_json *l, struct scan *s, char c)
{
    if (l->place == AT_COLON || (l->place == AT_VALUE && (!l->depth || in_object(l)))) {
        note(l, REPAIR_GUESSED);
        l->place = AT_COMMA;
        return event(LENIENT_JSON_LITERAL, "null");
    }
    if (c != ',')
        return close_level(l, s, c);
    note(l, l->place == AT_COMMA ? REPAIR_NONE : REPAIR_GUESSED);
    s->at++;
    l->place = in_object(l) ? AT_KEY : AT_VALUE;
    l->after_comma = true;
    return AGAIN;
}

static struct lenient_json_event read_structure(struct lenient_json *l, struct scan *s)
{
    if (l->place == AT_COMMA && !l->depth)
        return event(LENIENT_JSON_DONE, "");
    while (s->at < s->end && is_blank(*s->at))
        s->at++;
    enum scan_match end = sees_end(l, s);
    if (end != MATCH_NO)
        return end == MATCH_YES ? read_boundary(l, s, '\0') : WAIT;
    char c = *s->at;
    if (c == ',' || c == '}' || c == ']')
        return read_boundary(l, s, c);
    if (l->place == AT_COMMA) {
        note(l, REPAIR_CERTAIN);
        l->place = in_object(l) ? AT_KEY : AT_VALUE;
    } else if (l->place == AT_COLON) {
        note(l, c == ':' ? REPAIR_NONE : REPAIR_GUESSED);
        s->at += c == ':' || c == '=';
        l->place = AT_VALUE;
        return AGAIN;
    }
    return start_item(l, s);
}

struct lenient_json_event lenient_json_next(struct lenient_json *l, struct scan *s)
{
    struct lenient_json_event e;
    do
        e = l->place == IN_STRING ? read_string(l, s)
            : l->place == IN_WORD ? read_word(l, s)
                                  : read_structure(l, s);
    while (!e.text.data);
    return e;
}

void lenient_json_restart(struct lenient_json *l, bool in_call)
{
    *l = (struct lenient_json){.in_call = in_call, .word = l->word};
}
