/* Images that come as text. */
#include <ctype.h>
#include <stdlib.h>

#include "image/image.h"

static struct span after(struct span text, size_t count)
{
    return (struct span){text.data + count, text.size - count};
}

static bool is_blank(int c)
{
    return c == ' ' || c == '\n' || c == '\r' || c == '\t';
}

bool is_data_url(struct span text)
{
    while (text.size && is_blank(text.data[0]))
        text = after(text, 1);
    return text.size >= 5 && !strncasecmp(text.data, "data:", 5);
}

/* Takes one byte, which a URL may spell with a percent sign. */
static int next_byte(struct span *text)
{
    const unsigned char *s = (const unsigned char *)text->data;
    const bool escaped = s[0] == '%' && text->size >= 3 && isxdigit(s[1]) && isxdigit(s[2]);
    *text = after(*text, escaped ? 3 : 1);
    return escaped ? (int)strtol((char[]){(char)s[1], (char)s[2], 0}, NULL, 16) : s[0];
}

static int digit_value(int c)
{
    return c >= 'A' && c <= 'Z'   ? c - 'A'
           : c >= 'a' && c <= 'z' ? c - 'a' + 26
           : c >= '0' && c <= '9' ? c - '0' + 52
           : c == '+' || c == '-' ? 62
           : c == '/' || c == '_' ? 63
                                  : -1;
}

/* Padding may also come in the middle, where pieces were encoded one by one. */
static int decode_base64(char *out, size_t *size, struct span text, struct trit_error *err)
{
    unsigned bits = 0, n_bits = 0;
    for (struct span rest = text; rest.size;) {
        const size_t offset = text.size - rest.size;
        const int c = next_byte(&rest), value = digit_value(c);
        if (value >= 0) {
            bits = bits << 6 | (unsigned)value;
            n_bits += 6;
        } else if (c == '=') {
            n_bits = 0;
        } else if (!is_blank(c)) {
            return fail(err, TRIT_E_FORMAT, "not base64: byte 0x%02x at offset %zu", (unsigned)c,
                        offset);
        }
        if (n_bits >= 8) {
            n_bits -= 8;
            out[(*size)++] = (char)(bits >> n_bits);
        }
    }
    return 0;
}

static bool names_base64(struct span header)
{
    while (header.size && is_blank(header.data[header.size - 1]))
        header.size--;
    return header.size >= 6 && !strncasecmp(header.data + header.size - 6, "base64", 6);
}

int image_unwrap_base64(struct bytes *file, struct span text, struct trit_error *err)
{
    bool base64 = true;
    if (is_data_url(text)) {
        const char *comma = memchr(text.data, ',', text.size);
        if (!comma)
            return fail(err, TRIT_E_FORMAT,
                        "data URL with no comma; write data:image/png;base64,DATA");
        base64 = names_base64((struct span){text.data, (size_t)(comma - text.data)});
        text = after(text, (size_t)(comma - text.data) + 1);
    }
    *file = (struct bytes){.data = malloc(text.size + 1), .capacity = text.size + 1};
    if (!file->data)
        return fail_nomem(err);
    int rc = base64 ? decode_base64(file->data, &file->size, text, err) : 0;
    while (!base64 && text.size)
        file->data[file->size++] = (char)next_byte(&text);
    file->data[file->size] = '\0';
    return rc;
}
