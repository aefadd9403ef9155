#include "base/base64.h"

#include <openssl/evp.h>

/* A piece is a whole number of groups, both as data (3 bytes) and as text (4). */
enum { PIECE = 768 };

void base64_encode(struct bytes *out, struct span data)
{
    unsigned char text[2 * PIECE];
    for (size_t at = 0; at < data.size; at += PIECE) {
        int size = EVP_EncodeBlock(text, (const unsigned char *)data.data + at,
                                   (int)min_size(PIECE, data.size - at));
        bytes_append(out, text, (size_t)size);
    }
}

bool base64_decode(struct bytes *out, struct span text)
{
    EVP_ENCODE_CTX *context = EVP_ENCODE_CTX_new();
    if (!context) {
        out->failed = true;
        return false;
    }
    EVP_DecodeInit(context);
    unsigned char data[2 * PIECE];
    int size = 0;
    bool valid = true;
    for (size_t at = 0; valid && at < text.size; at += PIECE) {
        valid = EVP_DecodeUpdate(context, data, &size, (const unsigned char *)text.data + at,
                                 (int)min_size(PIECE, text.size - at)) >= 0;
        bytes_append(out, data, valid ? (size_t)size : 0);
    }
    valid = valid && EVP_DecodeFinal(context, data, &size) == 1;
    bytes_append(out, data, valid ? (size_t)size : 0);
    EVP_ENCODE_CTX_free(context);
    return valid;
}
