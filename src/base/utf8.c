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

static void append_character(struct bytes *out, uint32_t c)
{
    static const uint8_t leads[] = {0, 0xc0, 0xe0, 0xf0};
    const size_t more = (c >= 0x80) + (c >= 0x800) + (c >= 0x10000);
    uint8_t coded[4];
    for (size_t i = more; i > 0; i--, c >>= 6)
        coded[i] = (uint8_t)(0x80 | (c & 0x3f));
    coded[0] = (uint8_t)(leads[more] | c);
    bytes_append(out, coded, more + 1);
}

/* Stops at a lone surrogate or an odd last byte, and returns how many bytes it took. */
static size_t append_utf16(struct bytes *out, const uint8_t *in, size_t size)
{
    const size_t high = in[0] == 0xff; /* The mark tells where the high byte of each unit is. */
    size_t at = 2;
    for (; at + 2 <= size; at += 2) {
        uint32_t c = (uint32_t)in[at + high] << 8 | in[at + !high];
        if (c >= 0xd800 && c < 0xe000) {
            if (c >= 0xdc00 || at + 4 > size || (in[at + 2 + high] & 0xfc) != 0xdc)
                break;
            at += 2;
            c = 0x10000 + ((c & 0x3ff) << 10 | (in[at + high] & 3U) << 8 | in[at + !high]);
        }
        append_character(out, c);
    }
    return at;
}

int utf8_convert_utf16(struct bytes *text, size_t start, const char *name, struct trit_error *err)
{
    const size_t size = text->size - start;
    if (size < 2)
        return 0;
    const uint8_t *in = (const uint8_t *)text->data + start;
    if (size >= 4 && (!memcmp(in, "\xff\xfe\0\0", 4) || !memcmp(in, "\0\0\xfe\xff", 4)))
        return fail(err, TRIT_E_FORMAT, "%s: the text is UTF-32; save it as UTF-8", name);
    if (memcmp(in, "\xff\xfe", 2) != 0 && memcmp(in, "\xfe\xff", 2) != 0)
        return 0;
    struct bytes converted = {0};
    bytes_append(&converted, text->data, start);
    const size_t taken = append_utf16(&converted, in, size);
    if (converted.failed || taken < size) {
        bytes_free(&converted);
        return taken < size
                   ? fail(err, TRIT_E_FORMAT, "%s: invalid UTF-16 at byte %zu", name, taken)
                   : fail_nomem(err);
    }
    bytes_free(text);
    *text = converted;
    return 0;
}
