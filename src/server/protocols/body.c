#include "server/protocols/body.h"

#include <ctype.h>
#include <string.h>

#include "base/json.h"

enum { ESCAPE_SIZE = 6 }; /* \uXXXX */

/* One pass over the text, which counts its parts and copies it with the repairs. */
struct scan {
    const char *at, *end;
    const char *copied; /* `out` stands for the text before this */
    struct bytes out;
    size_t depth, values, containers;
};

/* Puts `text` in the place of the next `size` bytes. */
static void replace(struct scan *s, size_t size, const char *text)
{
    bytes_append(&s->out, s->copied, (size_t)(s->at - s->copied));
    bytes_puts(&s->out, text);
    s->copied = s->at += size;
}

static bool is_surrogate(const char *at, const char *end, const char *second_digits)
{
    return end - at >= ESCAPE_SIZE && at[0] == '\\' && at[1] == 'u' && (at[2] | 0x20) == 'd' &&
           at[3] && strchr(second_digits, at[3]) && isxdigit((unsigned char)at[4]) &&
           isxdigit((unsigned char)at[5]);
}

/* JavaScript agents cut long tool results in the middle of a pair. */
static void scan_string(struct scan *s)
{
    static const char high[] = "89abAB", low[] = "cdefCDEF";
    for (s->at++; s->at < s->end && *s->at != '"';) {
        bool is_high = is_surrogate(s->at, s->end, high);
        if (is_high && is_surrogate(s->at + ESCAPE_SIZE, s->end, low))
            s->at += 2 * ESCAPE_SIZE;
        else if (is_high || is_surrogate(s->at, s->end, low))
            replace(s, ESCAPE_SIZE, "\\ufffd");
        else
            s->at += *s->at == '\\' && s->at + 1 < s->end ? 2 : 1;
    }
    s->at += s->at < s->end;
}

static void scan_mark(struct scan *s)
{
    char c = *s->at++;
    bool opens = c == '{' || c == '[';
    s->containers += opens;
    s->values += opens || c == ',';
    s->depth += opens;
    s->depth -= s->depth && (c == '}' || c == ']');
}

static int scan(struct scan *s, struct trit_error *err)
{
    while (s->at < s->end) {
        if (*s->at == '"')
            scan_string(s);
        else
            scan_mark(s);
        if (s->depth > MAX_JSON_DEPTH)
            return fail(err, TRIT_E_ARGUMENT, "the body: nested more than %d deep", MAX_JSON_DEPTH);
        if (s->values > MAX_JSON_VALUES || s->containers > MAX_JSON_CONTAINERS)
            return fail(err, TRIT_E_ARGUMENT,
                        "the body: more than %d values, or %d arrays and objects", MAX_JSON_VALUES,
                        MAX_JSON_CONTAINERS);
    }
    replace(s, 0, "");
    return s->out.failed ? fail_nomem(err) : 0;
}

static int parse(const struct bytes *text, json_t **out, struct trit_error *err)
{
    struct trit_error why;
    json_t *value;
    int rc = json_parse_exact(bytes_span(text), JSON_ALLOW_NUL, &value, &why);
    if (rc == TRIT_E_NOMEM)
        return fail_nomem(err);
    if (rc)
        return fail(err, TRIT_E_ARGUMENT, "the body: %s", why.message);
    if (!json_is_object(value) || json_big_digits(value)) {
        json_decref(value);
        return fail(err, TRIT_E_ARGUMENT, "the body: must be a JSON object");
    }
    *out = value;
    return 0;
}

int body_parse(struct span text, json_t **out, struct trit_error *err)
{
    static const char bom[] = "\xef\xbb\xbf";
    struct scan s = {.at = text.data, .end = text.data + text.size, .copied = text.data};
    if (text.size >= strlen(bom) && !memcmp(text.data, bom, strlen(bom)))
        replace(&s, strlen(bom), "");
    int rc = scan(&s, err);
    if (!rc)
        rc = parse(&s.out, out, err);
    bytes_free(&s.out);
    return rc;
}
