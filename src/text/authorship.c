#include "text/authorship.h"

#include <stdlib.h>

#include "base/json.h"

enum { MAX_TAG_BYTES = 63 };

void span_list_add(struct span_list *list, struct span span)
{
    if (list->failed || !span.size || !memchr(span.data, '<', span.size))
        return;
    size_t count = list->count;
    struct span *items = count & (count - 1)
                             ? list->items
                             : realloc(list->items, max_size(1, 2 * count) * sizeof *items);
    list->failed = !items;
    if (items) {
        list->items = items;
        items[list->count++] = span;
    }
}

static int by_address(const void *a, const void *b)
{
    uintptr_t x = (uintptr_t)((const struct span *)a)->data;
    uintptr_t y = (uintptr_t)((const struct span *)b)->data;
    return (x > y) - (x < y);
}

int authorship_find(struct authorship *out, const struct tokenizer *tokenizer,
                    const struct template_input *input, struct trit_error *err)
{
    *out = (struct authorship){.tokenizer = tokenizer};
    for (size_t i = 0; i < input->own.count; i++)
        span_list_add(&out->own, input->own.items[i]);
    for (size_t i = 0; i < json_array_size(input->messages); i++) {
        json_t *message = json_array_get(input->messages, i);
        if (span_equals(json_span(json_object_get(message, "role")), "assistant")) {
            span_list_add(&out->own, json_span(json_object_get(message, "content")));
            span_list_add(&out->own, json_span(json_object_get(message, "reasoning_content")));
        }
    }
    if (out->own.failed || input->own.failed)
        return fail_nomem(err);
    if (out->own.count)
        qsort(out->own.items, out->own.count, sizeof *out->own.items, by_address);
    return 0;
}

void authorship_free(struct authorship *a)
{
    free(a->own.items);
}

static bool is_tag(const struct tokenizer *tokenizer, struct span text)
{
    char word[MAX_TAG_BYTES + 1] = {0};
    if (text.size > MAX_TAG_BYTES)
        return false;
    int32_t id = tokenizer_find(tokenizer, memcpy(word, text.data, text.size));
    return id >= 0 && !tokenizer_is_control(tokenizer, id);
}

static void unmark_tags(const struct tokenizer *tokenizer, struct span text, uint8_t *marks)
{
    for (size_t at = 0, start = SIZE_MAX; at < text.size; at++) {
        if (text.data[at] == '<')
            start = at;
        if (text.data[at] != '>' || start == SIZE_MAX)
            continue;
        if (is_tag(tokenizer, (struct span){text.data + start, at + 1 - start}))
            memset(marks + start, 0, at + 1 - start);
        start = SIZE_MAX;
    }
}

/* The index of the first part that starts at or after the text. */
static size_t first_within(const struct span_list *own, struct span text)
{
    size_t low = 0;
    for (size_t high = own->count; low < high;) {
        size_t middle = low + (high - low) / 2;
        if (by_address(&own->items[middle], &text) < 0)
            low = middle + 1;
        else
            high = middle;
    }
    return low;
}

/* Some templates build their control tokens from the role, as in '<|' + role + '|>'. */
static bool is_standard_role(const char *key, struct span value)
{
    return key && !strcmp(key, "role") &&
           (span_equals(value, "system") || span_equals(value, "user") ||
            span_equals(value, "assistant") || span_equals(value, "tool"));
}

void authorship_unmark(const void *authorship, const char *key, struct span text, uint8_t *marks)
{
    const struct authorship *a = authorship;
    if (is_standard_role(key, text))
        memset(marks, 0, text.size);
    for (size_t i = first_within(&a->own, text); i < a->own.count; i++) {
        size_t offset = (uintptr_t)a->own.items[i].data - (uintptr_t)text.data;
        if (offset >= text.size)
            break;
        unmark_tags(a->tokenizer, a->own.items[i], marks + offset);
    }
}
