#include "chat/request.h"

#include <stdlib.h>

void chat_request_free(struct chat_request *r)
{
    conversation_free(&r->conversation);
    content_free(&r->attached);
    json_decref(r->variables);
    json_decref(r->prompt);
    json_decref(r->tools);
    json_decref(r->strict_tools);
    json_decref(r->listed_tools);
    json_decref(r->schema);
    free(r->biases);
    free(r->dry_breakers);
    free(r->stop);
    free(r->stop_token_ids.ids);
    *r = (struct chat_request){0};
}

static size_t string_bytes(json_t *value)
{
    size_t size = json_string_length(value), i;
    const char *key;
    json_t *item;
    json_array_foreach (value, i, item)
        size += 1 + string_bytes(item);
    json_object_foreach (value, key, item)
        size += strlen(key) + string_bytes(item);
    return size;
}

size_t chat_request_text_bytes(const struct chat_request *r)
{
    size_t size = string_bytes(r->prompt) + string_bytes(r->tools) + string_bytes(r->schema);
    for (size_t i = 0; i < r->conversation.count; i++) {
        const struct turn *t = &r->conversation.turns[i];
        size += strlen("role: content: ") + t->content.text.size + t->reasoning.text.size +
                string_bytes(t->calls);
    }
    return size;
}

int chat_request_add_tool(struct chat_request *r, const char *name, json_t *description,
                          json_t *parameters, bool strict, struct trit_error *err)
{
    json_t *function = json_put(json_object(), "name", json_string(name));
    if (description)
        function = json_put(function, "description", json_incref(description));
    function = json_put(function, "parameters",
                        parameters ? json_incref(parameters)
                                   : json_pack("{ss s{}}", "type", "object", "properties"));
    json_t *tool = json_put(json_pack("{ss}", "type", "function"), "function", function);
    r->tools = json_push(r->tools ? r->tools : json_array(), tool);
    if (strict)
        r->strict_tools =
            json_put(r->strict_tools ? r->strict_tools : json_object(), name, json_true());
    return r->tools && (!strict || r->strict_tools) ? 0 : fail_nomem(err);
}

int chat_request_add_stop(struct chat_request *r, const char *text, struct trit_error *err)
{
    const char **stop = realloc(r->stop, (r->n_stop + 1) * sizeof *stop);
    if (!stop)
        return fail_nomem(err);
    r->stop = stop;
    stop[r->n_stop++] = text;
    return 0;
}
