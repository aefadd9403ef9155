/* A growing list of token ids. */
#ifndef TRIT_TEXT_TOKENIZER_TOKEN_LIST_H
#define TRIT_TEXT_TOKENIZER_TOKEN_LIST_H

#include "base/error.h"

/* It starts zeroed, and the caller frees `ids`. */
struct token_list {
    int32_t *ids;
    size_t count, capacity;
};

int token_list_push(struct token_list *list, int32_t id, struct trit_error *err);

#endif
