#include "text/habits.h"

#include "base/json.h"
#include "text/tags.h"

/* The header of a reply */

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
        rc = template_render(chat, &request, out, err);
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
    size_t start = max_size(common_prefix(&bare->text, &prompt->text), rendering_own_tail(prompt));
    size_t end = common_prefix(&prompt->text, &next->text);
    const char *think = rendering_find_own(prompt, start, THINK_OPEN);
    if (think)
        end = min_size(end, (size_t)(think - prompt->text.data));
    if (start < end)
        bytes_append(&chat->header, prompt->text.data + start, end - start);
    chat->opens_own_think = rendering_find_own(prompt, start, THINK_CLOSE);
    if (chat->header.failed)
        return fail_nomem(err);
    /* A header that was cut within a character is not found, which costs only the marks. */
    int rc = tokenizer_encode(chat->tokenizer, bytes_span(&chat->header), NULL,
                              &chat->header_tokens, err);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

static int learn_header(struct chat *chat, struct trit_error *err)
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

/* What is left out */

/* A sample is a JSON object of `messages` and `tools`. One that is refused leaves *out empty. */
static int render_sample(const struct chat *chat, const char *sample, struct rendering *out,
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
    rc = template_render(chat, &request, out, err);
    json_decref(parsed);
    return rc == TRIT_E_NOMEM ? rc : 0;
}

static bool rendering_has(const struct rendering *r, const char *word)
{
    return r->text.size && memmem(r->text.data, r->text.size, word, strlen(word));
}

/* Finds out whether the template takes a sample, and leaves out its word "Probe". */
static int probe_hiding(const struct chat *chat, const char *sample, bool *hides,
                        struct trit_error *err)
{
    struct rendering r = {0};
    int rc = render_sample(chat, sample, &r, err);
    *hides = r.text.size && !rendering_has(&r, "Probe");
    rendering_free(&r);
    return rc;
}

#define SAMPLE(...) #__VA_ARGS__

static int learn_omissions(struct chat *chat, struct trit_error *err)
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

/* A template that knows only strings may also refuse the parts, or print them as a list. */
static int learn_images(struct chat *chat, struct trit_error *err)
{
    /* clang-format off */
    const char *sample = SAMPLE({"messages": [{"role": "user", "content": [
                                    {"type": "image"}, {"type": "text", "text": "Hello"}]}]});
    /* clang-format on */
    struct rendering r = {0};
    int rc = render_sample(chat, sample, &r, err);
    chat->habits.hides_images = chat->header.size && !rendering_has(&r, "<|image_pad|>");
    rendering_free(&r);
    return rc;
}

int habits_learn(struct chat *chat, struct trit_error *err)
{
    int rc = learn_header(chat, err);
    if (!rc)
        rc = learn_omissions(chat, err);
    return rc ? rc : learn_images(chat, err);
}
