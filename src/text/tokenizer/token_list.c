#include "text/tokenizer/token_list.h"

#include <stdlib.h>

int token_list_push(struct token_list *list, int32_t id, struct trit_error *err)
{
    if (list->count == list->capacity) {
        size_t capacity = max_size(2 * list->capacity, 64);
        int32_t *ids = realloc(list->ids, capacity * sizeof *ids);
        if (!ids)
            return fail_nomem(err);
        list->ids = ids;
        list->capacity = capacity;
    }
    list->ids[list->count++] = id;
    return 0;
}
