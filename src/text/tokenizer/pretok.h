/* What happens to text before merging: normalisation, and cutting into pieces. All text here is
 * valid UTF-8. */
#ifndef TRIT_TEXT_TOKENIZER_PRETOK_H
#define TRIT_TEXT_TOKENIZER_PRETOK_H

#define PCRE2_CODE_UNIT_WIDTH 8
#include <pcre2.h>

#include "base/bytes.h"
#include "base/error.h"

#define PRETOK_GPT2 \
    "'s|'t|'re|'ve|'m|'ll|'d| ?\\p{L}+| ?\\p{N}+| ?[^\\s\\p{L}\\p{N}]+|\\s+(?!\\S)|\\s+"
#define PRETOK_DIGIT "\\p{N}"

/* Each pattern cuts the pieces of the one before into its matches and the text between them.
 * Starts zeroed, and then cuts nothing. */
struct pretok {
    pcre2_code *patterns[8];
    size_t count;
    struct bytes sources; /* the patterns as they were given, each with a NUL after it */
};

/* Adds a regular expression as tokenizer.json writes it, or with `regex` false, plain text. */
int pretok_add(struct pretok *p, struct span pattern, bool regex, struct trit_error *err);
void pretok_free(struct pretok *p);

typedef int piece_fn(void *user, struct span piece, struct trit_error *err);

/* Calls `take` for each piece, in order, until it fails. No piece is empty. */
int pretok_split(const struct pretok *p, struct span text, piece_fn *take, void *user,
                 struct trit_error *err);

/* Replaces *text with its NFC form, which is either itself or the new contents of `storage`. */
int pretok_nfc(struct span *text, struct bytes *storage, struct trit_error *err);

#endif
