#include "base/utf8.h"

/* The first `size` of the `needed` bytes of a character; `needed` is 0 if none starts so. */
struct character {
    size_t size, needed;
};

static struct character scan(struct span text, size_t at)
{
    const uint8_t *p = (const uint8_t *)text.data + at;
    if (p[0] < 0x80)
        return (struct character){1, 1};
    if (p[0] < 0xc2 || p[0] > 0xf4)
        return (struct character){1, 0};
    struct character c = {1, p[0] < 0xe0 ? 2 : p[0] < 0xf0 ? 3 : 4};
    /* The range of the second byte rules out overlong forms, surrogates and excess. */
    unsigned low = p[0] == 0xe0 ? 0xa0 : p[0] == 0xf0 ? 0x90 : 0x80;
    unsigned high = p[0] == 0xed ? 0x9f : p[0] == 0xf4 ? 0x8f : 0xbf;
    while (c.size < c.needed && at + c.size < text.size && p[c.size] >= low && p[c.size] <= high) {
        c.size++;
        low = 0x80;
        high = 0xbf;
    }
    return c;
}

size_t utf8_valid_prefix(struct span text)
{
    size_t at = 0;
    while (at < text.size) {
        struct character c = scan(text, at);
        if (c.size != c.needed)
            break;
        at += c.size;
    }
    return at;
}

int utf8_check(struct span text, const char *name, struct trit_error *err)
{
    size_t at = utf8_valid_prefix(text);
    if (at < text.size)
        return fail(err, TRIT_E_ARGUMENT,
                    "%s: invalid UTF-8 at byte %zu (0x%02x); convert the text to UTF-8", name, at,
                    (unsigned char)text.data[at]);
    return 0;
}

size_t utf8_whole_prefix(struct span text)
{
    for (size_t back = 1; back <= min_size(3, text.size); back++) {
        struct character c = scan(text, text.size - back);
        if (c.size == back && c.needed > back)
            return text.size - back;
    }
    return text.size;
}

void utf8_append_repaired(struct bytes *out, struct span text)
{
    while (text.size) {
        size_t done = utf8_valid_prefix(text);
        bytes_append(out, text.data, done);
        if (done < text.size) {
            bytes_puts(out, "\xef\xbf\xbd");
            done += scan(text, done).size;
        }
        text = (struct span){text.data + done, text.size - done};
    }
}
