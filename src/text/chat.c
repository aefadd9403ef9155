#include "text/chat.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "base/json.h"
#include "text/authorship.h"
#include "text/jinja/jinja.h"
#include "text/turns.h"

#define THINK_OPEN "<think>"
#define THINK_CLOSE "</think>"

struct chat {
    const struct tokenizer *tokenizer;
    struct jinja *jinja;
    struct bytes name;      /* for errors */
    const char *top_effort; /* the template's word for THINKING_HIGH */
    struct bytes header;    /* what starts a reply in the prompt and in history; may be empty */
    struct token_list header_tokens;
    bool opens_own_think; /* the model thinks unless the prompt closes the block for it */
    struct template_habits habits;
};

struct rendering {
    struct bytes text, marks;
};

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

/* Rendering */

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

static int render(const struct chat *chat, const struct template_input *request,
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

static void rendering_free(struct rendering *r)
{
    bytes_free(&r->text);
    bytes_free(&r->marks);
}

/* Where the template itself last wrote `word`, from `start` on; NULL if it did not. */
static const char *find_own(const struct rendering *r, size_t start, const char *word)
{
    size_t size = strlen(word);
    const char *last = NULL, *text = r->text.data, *end = text + r->text.size;
    for (const char *at = text + start; size && (at = memmem(at, (size_t)(end - at), word, size));
         at += size)
        if (!memchr(r->marks.data + (at - text), 1, size))
            last = at;
    return last;
}

/* Where the run of the template's own text that ends the rendering starts. */
static size_t own_tail(const struct rendering *r)
{
    size_t start = r->marks.size;
    while (start && !r->marks.data[start - 1])
        start--;
    return start;
}

/* Learning a template's habits from short conversations */

static size_t common_prefix(const struct bytes *a, const struct bytes *b)
{
    size_t size = 0;
    while (size < a->size && size < b->size && a->data[size] == b->data[size])
        size++;
    return size;
}

/* A template that refuses the sample leaves *out empty. */
static int probe(const struct chat *chat, size_t turns, bool add_generation_prompt,
                 struct rendering *out, struct trit_error *err)
{
    struct template_input request = {
        .messages = json_array(),
        .thinking = THINKING_OFF,
        .add_generation_prompt = add_generation_prompt,
    };
    int rc = 0;
    for (size_t i = 0; i < turns && !rc; i++)
        if (json_array_append_new(
                request.messages,
                json_pack("{ssss}", "role", i % 2 ? "assistant" : "user", "content", "Hello")))
            rc = fail_nomem(err);
    if (!rc)
        rc = render(chat, &request, out, err);
    json_decref(request.messages);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

/* The header is the part of the generation prompt that the next turn repeats, short of <think>. A
 * template that has to close a block in order to stop the thinking is one for a model that thinks.
 */
static int learn_from(struct chat *chat, const struct rendering *bare,
                      const struct rendering *prompt, const struct rendering *next,
                      struct trit_error *err)
{
    if (!prompt->text.size)
        return 0;
    size_t start = max_size(common_prefix(&bare->text, &prompt->text), own_tail(prompt));
    size_t end = common_prefix(&prompt->text, &next->text);
    const char *think = find_own(prompt, start, THINK_OPEN);
    if (think)
        end = min_size(end, (size_t)(think - prompt->text.data));
    if (start < end)
        bytes_append(&chat->header, prompt->text.data + start, end - start);
    chat->opens_own_think = find_own(prompt, start, THINK_CLOSE);
    if (chat->header.failed)
        return fail_nomem(err);
    /* A header that was cut within a character is not found, which costs only the marks. */
    int rc = tokenizer_encode(chat->tokenizer, bytes_span(&chat->header), NULL,
                              &chat->header_tokens, err);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

static int learn(struct chat *chat, struct trit_error *err)
{
    struct rendering bare = {0}, prompt = {0}, next = {0};
    int rc = probe(chat, 1, false, &bare, err);
    if (!rc)
        rc = probe(chat, 1, true, &prompt, err);
    if (!rc)
        rc = probe(chat, 3, true, &next, err);
    if (!rc)
        rc = learn_from(chat, &bare, &prompt, &next, err);
    rendering_free(&bare);
    rendering_free(&prompt);
    rendering_free(&next);
    return rc;
}

/* Finds out whether the template takes a sample, which is a JSON object of `messages` and `tools`,
 * and leaves out its word "Probe". */
static int probe_hiding(const struct chat *chat, const char *sample, bool *hides,
                        struct trit_error *err)
{
    json_t *parsed;
    int rc = json_parse(span_of(sample), 0, &parsed, err);
    if (rc)
        return rc;
    const struct template_input request = {
        .messages = json_object_get(parsed, "messages"),
        .tools = json_object_get(parsed, "tools"),
        .add_generation_prompt = true,
    };
    struct rendering r = {0};
    rc = render(chat, &request, &r, err);
    *hides = !rc && r.text.size && !memmem(r.text.data, r.text.size, "Probe", strlen("Probe"));
    rendering_free(&r);
    json_decref(parsed);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

#define SAMPLE(...) #__VA_ARGS__

static int learn_habits(struct chat *chat, struct trit_error *err)
{
    struct template_habits *h = &chat->habits;
    /* clang-format off */
    const struct {
        bool *hides;
        const char *sample;
    } probes[] = {
        {&h->hides_system, SAMPLE({"messages": [{"role": "system", "content": "Probe"},
                                                {"role": "user", "content": "Hello"}]})},
        {&h->hides_names, SAMPLE({"messages": [{"role": "user", "content": "Hello",
                                                "name": "Probe"}]})},
        {&h->hides_tools, SAMPLE({"messages": [{"role": "user", "content": "Hello"}],
                                  "tools": [{"type": "function", "function": {
                                      "name": "Probe", "description": "Looks",
                                      "parameters": {"type": "object", "properties": {}}}}]})},
        {&h->hides_calls, SAMPLE({"messages": [{"role": "user", "content": "Hello"},
                                  {"role": "assistant", "content": "", "tool_calls": [{
                                      "id": "123456789", "type": "function",
                                      "function": {"name": "Probe", "arguments": {}}}]},
                                  {"role": "tool", "content": "Done"}]})},
        {&h->cuts_answers, SAMPLE({"messages": [{"role": "user", "content": "Hello"},
                                   {"role": "assistant", "content": "Probe </think> Hello",
                                    "reasoning_content": ""},
                                   {"role": "user", "content": "Hello"}]})},
    };
    /* clang-format on */
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(probes); i++)
        rc = probe_hiding(chat, probes[i].sample, probes[i].hides, err);
    return rc;
}

const struct template_habits *chat_habits(const struct chat *chat)
{
    return &chat->habits;
}

/* Opening */

static int compile(struct chat *chat, struct span source, struct trit_error *err)
{
    if (!source.size)
        return fail(err, TRIT_E_FORMAT, "%s: is empty", chat->name.data);
    chat->top_effort = memmem(source.data, source.size, "xhigh", 5) ? "xhigh" : "high";
    int rc = jinja_compile(&chat->jinja, source, err);
    if (rc)
        error_prefix(err, chat->name.data);
    if (!rc)
        rc = learn(chat, err);
    return rc ? rc : learn_habits(chat, err);
}

static int load(struct chat *chat, const char *path, struct trit_error *err)
{
    bytes_puts(&chat->name, path ? path : "chat template");
    if (chat->name.failed)
        return fail_nomem(err);
    struct span own = tokenizer_template(chat->tokenizer);
    if (!path && !own.size)
        return fail(err, TRIT_E_NOT_FOUND,
                    "the model has no chat template; use --raw to continue plain text, or name "
                    "one with --chat-template-file");
    if (!path)
        return compile(chat, own, err);

    struct bytes file = {0};
    int rc = file_read_text(path, JINJA_MAX_SOURCE, &file, err);
    if (!rc)
        rc = compile(chat, (struct span){file.data, file.size}, err);
    bytes_free(&file);
    return rc;
}

int chat_open(struct chat **out, const struct tokenizer *tokenizer, const char *path,
              struct trit_error *err)
{
    struct chat *chat = calloc(1, sizeof *chat);
    if (!chat)
        return fail_nomem(err);
    chat->tokenizer = tokenizer;
    int rc = load(chat, path, err);
    if (rc) {
        chat_close(chat);
        return rc;
    }
    *out = chat;
    return 0;
}

void chat_close(struct chat *chat)
{
    if (!chat)
        return;
    jinja_free(chat->jinja);
    bytes_free(&chat->name);
    bytes_free(&chat->header);
    free(chat->header_tokens.ids);
    free(chat);
}

/* Prompts */

static int check_request(const struct template_input *request, struct trit_error *err)
{
    if (!json_is_array(request->messages))
        return fail(err, TRIT_E_ARGUMENT, "messages: not an array");
    for (size_t i = 0; i < json_array_size(request->messages); i++)
        if (!json_is_object(json_array_get(request->messages, i)))
            return fail(err, TRIT_E_ARGUMENT, "messages: item %zu is not an object", i);
    if (request->tools && !json_is_array(request->tools))
        return fail(err, TRIT_E_ARGUMENT, "tools: not an array");
    if (request->variables && !json_is_object(request->variables))
        return fail(err, TRIT_E_ARGUMENT, "template variables: not an object");
    return 0;
}

/* Counts from the end, since normalization may have changed the size of users' text. */
static size_t tokens_before_tail(const struct tokenizer *t, const struct token_list *tokens,
                                 size_t tail_size)
{
    size_t count = tokens->count;
    for (size_t size = 0; count && size < tail_size;)
        size += tokenizer_text(t, tokens->ids[--count]).size;
    return count;
}

static void describe_reply(const struct chat *chat, const struct rendering *r,
                           struct chat_prompt *out)
{
    size_t start = own_tail(r);
    const char *header = chat->header.size ? find_own(r, start, chat->header.data) : NULL;
    if (header)
        start = (size_t)(header - r->text.data) + strlen(chat->header.data);
    const char *open = find_own(r, start, THINK_OPEN), *close = find_own(r, start, THINK_CLOSE);
    out->in_think = open && (!close || close < open);
    out->thinks = out->in_think || (!close && chat->opens_own_think);

    const char *end = r->text.data + r->text.size;
    const char *unstable = header ? r->text.data + start : open ? open : end;
    out->stable = tokens_before_tail(chat->tokenizer, &out->tokens, (size_t)(end - unstable));
}

static int build_prompt(const struct chat *chat, const struct template_input *request,
                        struct rendering *r, struct chat_prompt *out, struct trit_error *err)
{
    int rc = render(chat, request, r, err);
    if (rc) {
        error_prefix(err, chat->name.data);
        return rc;
    }
    rc = tokenizer_encode(chat->tokenizer, (struct span){r->text.data, r->text.size},
                          (const uint8_t *)r->marks.data, &out->tokens, err);
    if (rc)
        return rc;
    out->stable = out->tokens.count;
    if (request->add_generation_prompt)
        describe_reply(chat, r, out);
    turns_mark(chat->tokenizer, &chat->header_tokens, request, out);
    return 0;
}

int chat_render(const struct chat *chat, const struct template_input *request,
                struct chat_prompt *out, struct trit_error *err)
{
    *out = (struct chat_prompt){0};
    struct rendering r = {0};
    int rc = check_request(request, err);
    if (!rc)
        rc = build_prompt(chat, request, &r, out, err);
    out->text = r.text;
    bytes_free(&r.marks);
    if (rc)
        chat_prompt_free(out);
    return rc;
}

int chat_continue(const struct chat *chat, struct span text, struct chat_prompt *prompt,
                  struct trit_error *err)
{
    const struct span close = span_of("\n" THINK_CLOSE "\n\n");
    int rc = 0;
    if (prompt->in_think) {
        bytes_append(&prompt->text, close.data, close.size);
        rc = tokenizer_encode(chat->tokenizer, close, NULL, &prompt->tokens, err);
    }
    prompt->in_think = prompt->thinks = false;
    bytes_append(&prompt->text, text.data, text.size);
    if (!rc && prompt->text.failed)
        rc = fail_nomem(err);
    /* The model's own text keeps its tags, and has no control token. */
    return rc ? rc : tokenizer_split(chat->tokenizer, text, false, &prompt->tokens, err);
}

void chat_prompt_free(struct chat_prompt *prompt)
{
    bytes_free(&prompt->text);
    free(prompt->tokens.ids);
    *prompt = (struct chat_prompt){0};
}
