#include "text/reply/stop.h"

#include <stdlib.h>
#include <string.h>

#include "base/utf8.h"

/* One Knuth-Morris-Pratt matcher. */
struct stop_string {
    struct span text;
    size_t *fallback; /* [n]: the longest proper suffix of the first n bytes that is a prefix */
    size_t seen;      /* The stream ends with this many of the first bytes. */
};

static size_t advance(const struct stop_string *s, size_t seen, char byte)
{
    while (seen && s->text.data[seen] != byte)
        seen = s->fallback[seen];
    return seen + (s->text.data[seen] == byte);
}

static int add_string(struct stop *s, struct span text, struct trit_error *err)
{
    int rc = utf8_check(text, "stop string", err);
    if (rc || !text.size)
        return rc;
    struct stop_string *string = &s->strings[s->count++];
    *string = (struct stop_string){text, calloc(text.size, sizeof *string->fallback), 0};
    if (!string->fallback)
        return fail_nomem(err);
    s->longest = max_size(s->longest, text.size);
    for (size_t n = 2; n < text.size; n++)
        string->fallback[n] = advance(string, string->fallback[n - 1], text.data[n - 1]);
    return 0;
}

int stop_init(struct stop *s, const char *const *strings, size_t count, struct trit_error *err)
{
    *s = (struct stop){.strings = calloc(count + 1, sizeof *s->strings)};
    int rc = s->strings ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < count; i++)
        rc = add_string(s, (struct span){strings[i], strlen(strings[i])}, err);
    if (!rc && s->longest && !(s->hidden = calloc(s->longest, sizeof *s->hidden)))
        rc = fail_nomem(err);
    if (rc)
        stop_free(s);
    return rc;
}

void stop_free(struct stop *s)
{
    for (size_t i = 0; i < s->count; i++)
        free(s->strings[i].fallback);
    free(s->strings);
    free(s->hidden);
    *s = (struct stop){0};
}

/* Leaves in `held` the longest match that the byte completes, or else the longest partial one. */
static void take_byte(struct stop *s, char byte)
{
    struct span partial = {0}, whole = {0};
    for (size_t i = 0; i < s->count; i++) {
        struct stop_string *string = &s->strings[i];
        string->seen = advance(string, string->seen, byte);
        struct span *best = string->seen == string->text.size ? &whole : &partial;
        if (string->seen > best->size)
            *best = (struct span){string->text.data, string->seen};
    }
    s->matched = whole.data;
    s->held = whole.data ? whole : partial;
}

/* Lets go of the first bytes that were held. */
static void release_held(struct stop *s, struct span text, struct bytes *out)
{
    for (size_t i = 0; i < text.size; i++, s->first_held = (s->first_held + 1) % s->longest)
        if (!s->hidden[s->first_held])
            bytes_append(out, &text.data[i], 1);
}

static void feed(struct stop *s, struct span text, bool hidden, struct bytes *out)
{
    if (s->matched)
        return;
    struct span before = s->held;
    size_t taken = 0;
    while (taken < text.size && !s->matched)
        take_byte(s, text.data[taken++]);
    size_t released = before.size + taken - s->held.size, old = min_size(released, before.size);
    release_held(s, (struct span){before.data, old}, out);
    bytes_append(out, text.data, hidden ? 0 : released - old);
    for (size_t i = before.size - old; i < s->held.size; i++)
        s->hidden[(s->first_held + i) % s->longest] = hidden;
}

void stop_feed(struct stop *s, struct span text, struct bytes *out)
{
    feed(s, text, false, out);
}

void stop_feed_hidden(struct stop *s, struct span text, struct bytes *out)
{
    feed(s, text, true, out);
}

void stop_finish(struct stop *s, struct bytes *out)
{
    if (!s->matched)
        release_held(s, s->held, out);
    s->held.size = 0;
    for (size_t i = 0; i < s->count; i++)
        s->strings[i].seen = 0;
}
