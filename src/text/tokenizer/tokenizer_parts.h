/* The inside of a tokenizer, for the files that read one from disk. */
#ifndef TRIT_TEXT_TOKENIZER_TOKENIZER_PARTS_H
#define TRIT_TEXT_TOKENIZER_TOKENIZER_PARTS_H

#include "text/tokenizer/bpe.h"
#include "text/tokenizer/pretok.h"

struct added_token {
    char *text;
    size_t size;
    int32_t id;
};

/* Tokens that are cut out of the text before it is split. Sorted by text, once finished. */
struct added_set {
    struct added_token *items;
    size_t count, capacity;
    bool starts[256]; /* the first bytes */
};

struct tokenizer {
    struct bpe bpe;
    struct pretok pretok;
    struct added_set added;      /* sought in the text as given */
    struct added_set normalized; /* sought after normalisation */
    bool nfc, adds_bos, adds_eos;
    int32_t bos, eos;
    struct token_list stops;
    struct bytes chat_template;
};

int added_set_insert(struct added_set *set, struct span text, int32_t id, struct trit_error *err);

typedef int tokenizer_reader(struct tokenizer *t, const void *source, struct trit_error *err);

/* Makes an empty tokenizer, has `read` fill it in, and completes it. */
int tokenizer_build(struct tokenizer **out, tokenizer_reader *read, const void *source,
                    struct trit_error *err);
/* Turns the number stored under `name` into an id. A negative one leaves *id as it is. */
int tokenizer_check_id(const struct tokenizer *t, double number, const char *name, int32_t *id,
                       struct trit_error *err);
/* GGUF's name for the way this tokenizer normalises, splits and merges; NULL if it has none. */
const char *tokenizer_family(const struct tokenizer *t);
/* Fills in what tokenizer.json holds. */
int tokenizer_read_json(struct tokenizer *t, const json_t *root, struct trit_error *err);

/* Whether an added token is spelt like <think>, and so is the template's to write. */
bool tokenizer_is_tag(struct span text);

#endif
