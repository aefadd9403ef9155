/* Checking and cutting UTF-8. Surrogates, overlong forms and values past U+10FFFF are invalid. */
#ifndef TRIT_BASE_UTF8_H
#define TRIT_BASE_UTF8_H

#include "base/bytes.h"
#include "base/error.h"

/* Whether the byte is inside a character, not at its start. */
static inline bool utf8_continues(char byte)
{
    return ((unsigned char)byte & 0xc0) == 0x80;
}

/* The offset of the first byte that is not part of a whole character; the size if there is none. */
size_t utf8_valid_prefix(struct span text);
/* Refuses invalid text with TRIT_E_ARGUMENT, giving `name` and the offset. */
int utf8_check(struct span text, const char *name, struct trit_error *err);
/* The size of the text without a last character that more bytes could still complete. */
size_t utf8_whole_prefix(struct span text);
/* Appends the text, with U+FFFD for each longest run of bytes that fails to be a character. */
void utf8_append_repaired(struct bytes *out, struct span text);
/* If what `text` holds from `start` on begins with a byte order mark of UTF-16, in either order,
 * this converts it in place and drops the mark. Damaged UTF-16 is refused, and so is UTF-32. */
int utf8_convert_utf16(struct bytes *text, size_t start, const char *name, struct trit_error *err);

#endif
