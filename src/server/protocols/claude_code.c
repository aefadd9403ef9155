#include "server/protocols/claude_code.h"

#include <string.h>

#define ENVIRONMENT "# Environment\nYou have been invoked in the following environment:"
#define PROMPT_HOOK "\n\nUserPromptSubmit hook "
#define PLACEHOLDER "DeferredToolPlaceholder" /* It stands for the tools that are not sent. */

/* The environment */

static void remove_turn(struct conversation *c, size_t at)
{
    const struct turn removed = c->turns[at];
    memmove(c->turns + at, c->turns + at + 1, (c->count - at - 1) * sizeof *c->turns);
    c->turns[c->count - 1] = removed;
    conversation_cut(c, c->count - 1);
}

int claude_code_move_environment(struct conversation *c, struct trit_error *err)
{
    size_t at = 1; /* A query that mentions a file takes several turns. */
    while (at < c->count && c->turns[at].role == ROLE_USER)
        at++;
    if (at == 1 || at == c->count || c->turns[0].role != ROLE_SYSTEM ||
        c->turns[at].role != ROLE_SYSTEM || c->turns[at].content.n_images)
        return 0;
    struct bytes *text = &c->turns[at].content.text, *first = &c->turns[0].content.text;
    const char *start = strstr(bytes_span(text).data, ENVIRONMENT);
    if (!start)
        return 0;
    const char *hook = strstr(start, PROMPT_HOOK), *end = hook ? hook : text->data + text->size;
    bytes_puts(first, "\n\n");
    bytes_append(first, start, (size_t)(end - start));

    const size_t before = (size_t)(start - text->data);
    end += hook ? strlen("\n\n") : 0;
    const size_t after = text->size - (size_t)(end - text->data);
    memmove(text->data + before, end, after);
    bytes_truncate(text, before + after);
    if (!text->size)
        remove_turn(c, at);
    return first->failed ? fail_nomem(err) : 0;
}

/* Deferred tools */

static const char *name_at(const json_t *object, const char *key)
{
    return json_span(field_get(object, key)).data;
}

int deferred_tools_gather(struct deferred_tools *d, const struct exchange *x,
                          struct trit_error *err)
{
    const json_t *tools = field_get(x->body, "tools");
    json_t *all = json_object();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        if (json_is_true(field_get(tool, "defer_loading")))
            all = json_put(all, name_at(tool, "name"), json_incref(tool));
    }
    const bool applies = json_object_get(all, PLACEHOLDER) != NULL;
    *d = (struct deferred_tools){all, applies ? json_shallow(all) : NULL};
    return !all || (applies && !d->unfound) ? fail_nomem(err) : 0;
}

static int describe(const json_t *tool, struct content *out, struct trit_error *err)
{
    json_t *definition =
        json_pack("{sO sO* sO*}", "name", field_get(tool, "name"), "description",
                  field_get(tool, "description"), "parameters", field_get(tool, "input_schema"));
    struct bytes text = {0};
    bytes_puts(&text, "<function>");
    json_print(&text, definition, 0);
    bytes_puts(&text, "</function>");
    const int rc = text.failed ? fail_nomem(err) : content_add_text(out, bytes_span(&text), err);
    bytes_free(&text);
    json_decref(definition);
    return rc;
}

int deferred_tools_describe(struct deferred_tools *d, const json_t *result, struct content *out,
                            struct trit_error *err)
{
    const json_t *parts = field_get(result, "content");
    int rc = 0;
    for (size_t i = 0; !rc && i < json_array_size(parts); i++) {
        const json_t *part = json_array_get(parts, i);
        const char *name = name_at(part, "tool_name");
        const json_t *tool = json_object_get(d->unfound, name);
        if (!*name || !tool || !field_is(part, "type", "tool_reference"))
            continue;
        rc = describe(tool, out, err);
        json_object_del(d->unfound, name);
    }
    return rc;
}

int deferred_tools_unlist(const struct deferred_tools *d, struct chat_request *r,
                          struct trit_error *err)
{
    if (!d->unfound)
        return 0;
    json_t *listed = json_array();
    for (size_t i = 0; i < json_array_size(r->tools); i++) {
        json_t *tool = json_array_get(r->tools, i);
        const char *name = name_at(tool, "function.name");
        if (!json_object_get(d->all, name) || json_object_get(d->unfound, name))
            listed = json_push(listed, json_incref(tool));
    }
    r->listed_tools = listed;
    return listed ? 0 : fail_nomem(err);
}

void deferred_tools_free(struct deferred_tools *d)
{
    json_decref(d->all);
    json_decref(d->unfound);
}
