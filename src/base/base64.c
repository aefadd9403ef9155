#include "base/base64.h"

static const char DIGITS[] = "ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

void base64_encode(struct bytes *out, struct span data)
{
    for (size_t at = 0; at < data.size; at += 3) {
        const size_t size = min_size(3, data.size - at);
        uint32_t group = 0;
        for (size_t i = 0; i < size; i++)
            group |= (uint32_t)(uint8_t)data.data[at + i] << (16 - 8 * i);
        char text[] = "====";
        for (size_t i = 0; i <= size; i++)
            text[i] = DIGITS[group >> (18 - 6 * i) & 63];
        bytes_append(out, text, 4);
    }
}

bool base64_decode(struct bytes *out, struct span text)
{
    uint32_t bits = 0;
    size_t digits = 0, padding = 0;
    for (const char *c = text.data; c < text.data + text.size; c++) {
        const char *digit = *c ? strchr(DIGITS, *c) : NULL;
        if (digit && !padding) {
            bits = bits << 6 | (uint32_t)(digit - DIGITS);
            if (digits++ % 4) /* Each digit but the first of its group completes a byte. */
                bytes_append(out, &(uint8_t){(uint8_t)(bits >> (6 * digits % 8))}, 1);
        } else if (*c == '=') {
            padding++;
        } else if (!*c || !strchr(" \t\r\n", *c)) {
            return false;
        }
    }
    return padding <= 2 && (digits + padding) % 4 == 0;
}
