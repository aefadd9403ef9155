#include "text/template.h"

#include "text/authorship.h"

bool thinking_from_name(const char *name, enum thinking *out)
{
    static const struct {
        const char *name;
        enum thinking thinking;
    } names[] = {
        {"off", THINKING_OFF},     {"none", THINKING_OFF},      {"low", THINKING_LOW},
        {"minimal", THINKING_LOW}, {"medium", THINKING_MEDIUM}, {"high", THINKING_HIGH},
        {"xhigh", THINKING_HIGH},  {"max", THINKING_HIGH},
    };
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (!strcasecmp(name, names[i].name)) {
            *out = names[i].thinking;
            return true;
        }
    return false;
}

static enum thinking resolve_thinking(const struct template_input *request)
{
    enum thinking thinking = request->thinking;
    const char *effort = json_string_value(json_object_get(request->variables, "reasoning_effort"));
    bool off = json_is_false(json_object_get(request->variables, "enable_thinking"));
    enum thinking named;
    if (!effort || !thinking_from_name(effort, &named))
        return thinking;
    if (thinking == THINKING_ON)
        return named == THINKING_OFF ? thinking : named;
    return thinking == THINKING_DEFAULT && !off ? named : thinking;
}

/* Like Jansson's own functions, the next four return nonzero if memory ran out. */
static int set_thinking(json_t *constants, const struct chat *chat, enum thinking thinking)
{
    if (thinking == THINKING_DEFAULT)
        return 0;
    const char *effort = thinking == THINKING_LOW      ? "low"
                         : thinking == THINKING_MEDIUM ? "medium"
                                                       : chat->top_effort;
    bool on = thinking != THINKING_OFF;
    return json_object_set_new(constants, "enable_thinking", json_boolean(on)) ||
           (thinking > THINKING_ON &&
            json_object_set_new(constants, "reasoning_effort", json_string(effort)));
}

static int set_token(json_t *constants, const char *name, const struct tokenizer *t, int32_t id)
{
    struct span text = tokenizer_text(t, id);
    return text.size &&
           json_object_set_new(constants, name, json_stringn_nocheck(text.data, text.size));
}

static int set_constants(json_t *constants, const struct chat *chat,
                         const struct template_input *request)
{
    return json_object_set_new(constants, "add_generation_prompt",
                               json_boolean(request->add_generation_prompt)) ||
           set_token(constants, "bos_token", chat->tokenizer, tokenizer_bos(chat->tokenizer)) ||
           set_token(constants, "eos_token", chat->tokenizer, tokenizer_eos(chat->tokenizer)) ||
           set_thinking(constants, chat, resolve_thinking(request));
}

static int set_data(json_t *data, const struct template_input *request)
{
    if (json_object_set(data, "documents", json_null()) ||
        (request->variables && json_object_update(data, request->variables)))
        return -1;
    json_object_del(data, "reasoning_effort");
    json_object_del(data, "bos_token");
    json_object_del(data, "eos_token");
    /* Templates ask `tools is not none`, and would announce an empty list. */
    json_t *tools = json_array_size(request->tools) ? request->tools : json_null();
    return json_object_set(data, "messages", request->messages) ||
           json_object_set(data, "tools", tools);
}

int template_render(const struct chat *chat, const struct template_input *request,
                    struct rendering *out, struct trit_error *err)
{
    struct authorship authors;
    struct jinja_input input = {json_object(), json_object(), authorship_unmark, &authors};
    int rc = authorship_find(&authors, chat->tokenizer, request, err);
    if (!rc && (set_data(input.data, request) || set_constants(input.constants, chat, request)))
        rc = fail_nomem(err);
    if (!rc)
        rc = jinja_render(chat->jinja, &input, &out->text, &out->marks, err);
    authorship_free(&authors);
    json_decref(input.data);
    json_decref(input.constants);
    return rc;
}

void rendering_free(struct rendering *r)
{
    bytes_free(&r->text);
    bytes_free(&r->marks);
}

const char *rendering_find_own(const struct rendering *r, size_t start, const char *word)
{
    size_t size = strlen(word);
    const char *last = NULL, *text = r->text.data, *end = text + r->text.size;
    for (const char *at = text + start; size && (at = memmem(at, (size_t)(end - at), word, size));
         at += size)
        if (!memchr(r->marks.data + (at - text), 1, size))
            last = at;
    return last;
}

size_t rendering_own_tail(const struct rendering *r)
{
    size_t start = r->marks.size;
    while (start && !r->marks.data[start - 1])
        start--;
    return start;
}
