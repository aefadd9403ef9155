#include "base/json.h"

#include <errno.h>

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
    size_t blanks; /* still to come after the opening */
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

int json_parse(struct span text, size_t flags, json_t **out, struct trit_error *err)
{
    json_error_t why;
    *out = load(text, flags, &why);
    /* transformers writes 1e30 as an integer for "no limit". */
    if (!*out && errno != ENOMEM && json_error_code(&why) == json_error_numeric_overflow)
        *out = load(text, flags |= JSON_DECODE_INT_AS_REAL, &why);
    if (*out)
        return 0;
    if (errno == ENOMEM)
        return fail_nomem(err);
    /* Once more, only for a message that speaks of the text alone. */
    json_decref(json_loadb(text.size ? text.data : "", text.size, flags | JSON_DECODE_ANY, &why));
    return fail(err, TRIT_E_FORMAT, "not valid JSON: line %d, column %d: %s", why.line, why.column,
                why.text);
}

/* Printing */

static int append_piece(const char *data, size_t size, void *out)
{
    bytes_append(out, data, size);
    return 0;
}

void json_print(struct bytes *out, const json_t *value, size_t flags)
{
    if (!value || json_dump_callback(value, append_piece, out, flags | JSON_ENCODE_ANY))
        out->failed = true;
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
