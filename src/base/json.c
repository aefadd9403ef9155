#include "base/json.h"

#include <errno.h>
#include <float.h>
#include <stdlib.h>

#include "base/utf8.h"

/* Parsing.
 *
 * Jansson collects each token in one growing buffer and ignores a failure to grow it: it drops
 * bytes, and overruns the buffer if one was a closing quote. So it is given ["   ", TEXT], where
 * the blank string needs as large a buffer as the longest token. The buffer then grows only while
 * we can stop the input. */

enum { OPENING, LAST_BLANK, CLOSING_QUOTE, TEXT, END, N_PIECES };

struct feed {
    struct span pieces[N_PIECES];
    size_t next;
    size_t blanks; /* This many are still to come after the opening. */
};

/* An upper bound, whether or not the text is valid. */
static size_t longest_token(struct span text)
{
    size_t longest = 0, start = 0;
    bool quoted = false;
    for (size_t i = 0; i < text.size; i++) {
        char c = text.data[i];
        if (quoted && c == '\\')
            i++;
        else if (c == '"')
            quoted = !quoted;
        else if (!quoted && c == ',') {
            longest = max_size(longest, i - start);
            start = i;
        }
    }
    return max_size(longest, text.size - start) + 1;
}

/* Only a full buffer allocates for the last blank. Elsewhere ENOMEM proves nothing, for malloc()
 * may set it and succeed. */
static size_t feed(void *buffer, size_t capacity, void *user)
{
    struct feed *f = user;
    if (f->next == CLOSING_QUOTE && errno == ENOMEM)
        return 0;
    errno = 0;
    if (f->next == LAST_BLANK && f->blanks) {
        size_t size = min_size(capacity, f->blanks);
        memset(buffer, ' ', size);
        f->blanks -= size;
        return size;
    }
    if (f->next == N_PIECES || !f->pieces[f->next].size)
        return 0;
    struct span *piece = &f->pieces[f->next];
    size_t size = min_size(capacity, piece->size);
    memcpy(buffer, piece->data, size);
    *piece = (struct span){piece->data + size, piece->size - size};
    f->next += !piece->size;
    return size;
}

/* After a failure, errno is ENOMEM if that was the cause. */
static json_t *load(struct span text, size_t flags, json_error_t *why)
{
    /* The buffer's sizes are powers of two, and the blanks end a little past one of them. */
    struct feed f = {{span_of("[\""), span_of(" "), span_of("\","), text, span_of("]")},
                     .blanks = 18};
    for (size_t longest = longest_token(text); f.blanks / 9 * 16 < longest + 2;)
        f.blanks *= 2;
    json_t *pair = json_load_callback(feed, &f, flags, why);
    json_t *value = json_array_size(pair) == 2 ? json_incref(json_array_get(pair, 1)) : NULL;
    if (pair)
        errno = 0;
    json_decref(pair);
    return value;
}

/* A verbatim value is the object {"\0TEXT": null}, and a big integer is {"\0DIGITS": the nearest
 * real}. No input can spell either, for Jansson reads no key that holds a NUL. */
static json_t *verbatim(struct span text, json_t *member)
{
    struct bytes key = {0};
    bytes_append(&key, "", 1);
    bytes_append(&key, text.data, text.size);
    json_t *value = key.failed ? NULL : json_object();
    if (json_object_setn_nocheck(value, key.data, key.size, member)) {
        json_decref(value);
        value = NULL;
    }
    bytes_free(&key);
    return value;
}

json_t *json_verbatim(struct span text)
{
    return verbatim(text, json_null());
}

/* Jansson refuses integers past 64 bits, so a text that has one is read again with each of them
 * spelt in another way. */

static bool is_too_big(struct span number)
{
    char digits[24] = "";
    memcpy(digits, number.data, min_size(number.size, sizeof digits - 1));
    for (size_t i = 1; i < number.size; i++)
        if (number.data[i] < '0' || number.data[i] > '9')
            return false;
    errno = 0;
    return strtoll(digits, NULL, 10) && errno == ERANGE;
}

/* The size of the string, number or other character that the text starts with. */
static size_t token_size(const char *text, size_t size)
{
    size_t n = 1;
    if (*text == '"') {
        while (n < size && text[n] != '"')
            n += text[n] == '\\' ? 2 : 1;
        return min_size(n + 1, size);
    }
    if (*text == '-' || (*text >= '0' && *text <= '9'))
        while (n < size && text[n] && strchr("0123456789+-.eE", text[n]))
            n++;
    return n;
}

/* As load(), with each integer that is too big as a string or else as a real. One that has more
 * digits than any real becomes a real that has nearly the most. */
static json_t *load_respelt(struct span text, bool as_string, size_t flags, json_error_t *why)
{
    struct bytes respelt = {0};
    for (size_t at = 0; at < text.size;) {
        struct span token = {text.data + at, token_size(text.data + at, text.size - at)};
        if (!is_too_big(token))
            bytes_append(&respelt, token.data, token.size);
        else if (as_string)
            bytes_printf(&respelt, "\"%.*s\"", (int)token.size, token.data);
        else
            bytes_printf(&respelt, "%.*s.0", (int)min_size(token.size, DBL_MAX_10_EXP), token.data);
        at += token.size;
    }
    json_t *value = respelt.failed ? NULL : load(bytes_span(&respelt), flags, why);
    int cause = respelt.failed ? ENOMEM : errno;
    bytes_free(&respelt);
    errno = cause;
    return value;
}

/* `value` and `twin` are the same text, read with big integers as reals and as strings. Gives a new
 * reference to `value`, with a big integer wherever the two differ. */
static json_t *restore_digits(json_t *value, json_t *twin)
{
    if (json_is_real(value) && json_is_string(twin))
        return verbatim(json_span(twin), value);
    size_t i;
    const char *key;
    json_t *member;
    json_array_foreach (value, i, member)
        if (json_array_set_new(value, i, restore_digits(member, json_array_get(twin, i))))
            return NULL;
    json_object_foreach (value, key, member)
        if (json_object_set_new(value, key, restore_digits(member, json_object_get(twin, key))))
            return NULL;
    return json_incref(value);
}

static json_t *load_big(struct span text, size_t flags, bool exact, json_error_t *why)
{
    json_t *value = load_respelt(text, false, flags, why);
    if (!value || !exact)
        return value;
    json_t *twin = load_respelt(text, true, flags, why);
    json_t *restored = twin ? restore_digits(value, twin) : NULL;
    json_decref(value);
    json_decref(twin);
    errno = restored ? 0 : ENOMEM;
    return restored;
}

const char *json_big_digits(const json_t *value)
{
    void *member = json_object_iter((json_t *)value);
    const char *key = json_object_iter_key(member);
    bool is_verbatim = key && !*key && json_object_iter_key_len(member);
    return is_verbatim && json_is_real(json_object_iter_value(member)) ? key + 1 : NULL;
}

const json_t *json_approximate(const json_t *value)
{
    return json_big_digits(value) ? json_object_iter_value(json_object_iter((json_t *)value))
                                  : value;
}

static int parse(struct span text, size_t flags, bool exact, json_t **out, struct trit_error *err)
{
    json_error_t why;
    *out = load(text, flags, &why);
    if (!*out && errno != ENOMEM && json_error_code(&why) == json_error_numeric_overflow) {
        *out = load_big(text, flags, exact, &why);
        flags |= JSON_DECODE_INT_AS_REAL;
    }
    if (*out)
        return 0;
    if (errno == ENOMEM)
        return fail_nomem(err);
    /* The text is read once more, only for a message that speaks of it alone. */
    json_decref(json_loadb(text.size ? text.data : "", text.size, flags | JSON_DECODE_ANY, &why));
    return fail(err, TRIT_E_FORMAT, "not valid JSON: line %d, column %d: %s", why.line, why.column,
                why.text);
}

int json_parse(struct span text, size_t flags, json_t **out, struct trit_error *err)
{
    return parse(text, flags, false, out, err);
}

int json_parse_exact(struct span text, size_t flags, json_t **out, struct trit_error *err)
{
    return parse(text, flags, true, out, err);
}

/* Printing */

static int append_piece(const char *data, size_t size, void *out)
{
    bytes_append(out, data, size);
    return 0;
}

/* Copies the rest of a key without its escapes, and returns its end. Valid JSON has no control
 * characters but white space, for which a blank will do. */
static const char *copy_unescaped(char **to, const char *from)
{
    for (; *from != '"'; from++) {
        bool escaped = *from == '\\';
        from += escaped;
        *(*to)++ = (char)(escaped && *from != '"' && *from != '\\' ? ' ' : *from);
    }
    return from;
}

/* Jansson writes a verbatim value as {"\u0000TEXT": member}. No string can hold that opening, for a
 * quote within a string is escaped. */
size_t json_unwrap_verbatim(char *text)
{
    static const char opening[] = "\"\\u0000";
    char *to = text;
    for (const char *from = text; *from;) {
        const char *key = *from == '{' ? from + 1 + strspn(from + 1, " \n") : NULL;
        if (key && !strncmp(key, opening, strlen(opening)))
            from = strchr(copy_unescaped(&to, key + strlen(opening)), '}') + 1;
        else
            *to++ = *from++;
    }
    *to = 0;
    return (size_t)(to - text);
}

void json_print(struct bytes *out, const json_t *value, size_t flags)
{
    size_t start = out->size;
    if (!value || json_dump_callback(value, append_piece, out, flags | JSON_ENCODE_ANY))
        out->failed = true;
    if (!out->failed)
        bytes_truncate(out, start + json_unwrap_verbatim(out->data + start));
}

void json_print_string(struct bytes *out, struct span text)
{
    size_t copied = 0;
    bytes_puts(out, "\"");
    for (size_t i = 0; i < text.size; i++) {
        unsigned char c = (unsigned char)text.data[i];
        if (c >= ' ' && c != '"' && c != '\\')
            continue;
        bytes_append(out, text.data + copied, i - copied);
        copied = i + 1;
        if (c >= ' ' || c == '\n')
            bytes_append(out, (char[]){'\\', (char)(c == '\n' ? 'n' : c)}, 2);
        else
            bytes_printf(out, "\\u%04X", c);
    }
    if (copied < text.size)
        bytes_append(out, text.data + copied, text.size - copied);
    bytes_puts(out, "\"");
}

/* Building */

json_t *json_shallow(json_t *container)
{
    const bool array = json_is_array(container);
    json_t *copy = array ? json_array() : json_object();
    if (!(array ? json_array_extend(copy, container) : json_object_update(copy, container)))
        return copy;
    json_decref(copy);
    return NULL;
}

json_t *json_text(const char *data, size_t size)
{
    struct bytes valid = {0};
    if (size)
        utf8_append_repaired(&valid, (struct span){data, size});
    json_t *string =
        valid.failed ? NULL : json_stringn_nocheck(valid.size ? valid.data : "", valid.size);
    bytes_free(&valid);
    return string;
}

json_t *json_push(json_t *array, json_t *item)
{
    if (!json_array_append_new(array, item))
        return array;
    json_decref(array);
    return NULL;
}

json_t *json_put(json_t *object, const char *key, json_t *value)
{
    if (!json_object_set_new(object, key, value))
        return object;
    json_decref(object);
    return NULL;
}

json_t *json_fields(const struct json_field *fields, size_t count)
{
    json_t *object = json_object();
    for (size_t i = 0; i < count; i++)
        object = json_put(object, fields[i].key, fields[i].value);
    return object;
}
