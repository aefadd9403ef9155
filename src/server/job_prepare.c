#include <stdlib.h>
#include <string.h>

#include "base/json.h"
#include "image/prompt.h"
#include "server/job.h"

/* Text that could not fit is refused without the seconds that it would take to tokenize. */
enum { ALWAYS_TOKENIZED = 1 << 20, HOPELESS_BYTES_PER_TOKEN = 16, USUAL_BYTES_PER_TOKEN = 4 };

void job_free(struct job *job)
{
    album_free(&job->album);
    grammar_free(job->grammar);
    chat_prompt_free(&job->prompt);
}

/* Thinking */

static enum thinking effort_of(const struct job *job)
{
    enum thinking asked = job->exchange->request.thinking;
    return asked == THINKING_DEFAULT ? job->models->settings->thinking : asked;
}

/* The server's budget stands in for the default one. It yields to a request for more or less
 * effort, and does not turn off thinking that a request turned on. */
static struct number budget_of(const struct job *job)
{
    const struct api_request *r = &job->exchange->request;
    struct number servers = job->models->settings->thinking_budget;
    servers.given &=
        r->thinking == THINKING_DEFAULT || (r->thinking == THINKING_MEDIUM && servers.value != 0);
    return number_first(r->thinking_budget, servers);
}

/* The prompt */

int token_from_json(const struct model_entry *m, const json_t *value, const char *key, int32_t *out,
                    struct trit_error *err)
{
    size_t vocabulary = m->checkpoint->hp.vocabulary;
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    if (id < 0 || (uint64_t)id >= vocabulary)
        return fail(err, TRIT_E_ARGUMENT, "%s: a token id must be a whole number from 0 to %zu",
                    key, vocabulary - 1);
    *out = (int32_t)id;
    return 0;
}

static int add_raw_piece(struct job *job, const json_t *piece, struct trit_error *err)
{
    const struct tokenizer *tokenizer = job->model->tokenizer;
    struct token_list *tokens = &job->prompt.tokens;
    int32_t id = tokenizer_bos(tokenizer);
    int rc = json_is_string(piece) ? 0 : token_from_json(job->model, piece, "prompt", &id, err);
    if (!rc && (!json_is_string(piece) || (!tokens->count && tokenizer_adds_bos(tokenizer))))
        rc = token_list_push(tokens, id, err);
    if (!rc && json_is_string(piece))
        rc = tokenizer_encode(tokenizer, json_span(piece), NULL, tokens, err);
    return rc;
}

/* A new string, with the template's placeholder for each marker; NULL if memory ran out. */
static json_t *place_images(const json_t *prompt)
{
    struct span rest = json_span(prompt);
    struct bytes text = {0};
    for (const char *at; (at = memmem(rest.data, rest.size, MEDIA_MARKER, strlen(MEDIA_MARKER)));) {
        size_t before = (size_t)(at - rest.data), taken = before + strlen(MEDIA_MARKER);
        bytes_append(&text, rest.data, before);
        bytes_puts(&text, "<|vision_start|>" IMAGE_PAD "<|vision_end|>");
        rest = (struct span){rest.data + taken, rest.size - taken};
    }
    bytes_append(&text, rest.data, rest.size);
    json_t *placed = text.failed ? NULL : json_text(text.data, text.size);
    bytes_free(&text);
    return placed;
}

/* The checkpoint goes before the last token, so that the same prompt can be asked again. */
static int render_raw(struct job *job, const struct api_request *r, struct trit_error *err)
{
    json_t *prompt = json_array_size(r->images) ? place_images(r->prompt) : json_incref(r->prompt);
    if (!prompt)
        return fail_nomem(err);
    int rc = json_is_array(prompt) ? 0 : add_raw_piece(job, prompt, err);
    for (size_t i = 0; !rc && i < json_array_size(prompt); i++)
        rc = add_raw_piece(job, json_array_get(prompt, i), err);
    json_decref(prompt);
    job->prompt.stable = max_size(job->prompt.tokens.count, 1) - 1;
    return rc;
}

/* Adds text that cannot become a control token if it is `literal`. */
static int extend(struct job *job, struct span text, bool literal, struct trit_error *err)
{
    uint8_t *marks = malloc(text.size + 1);
    bytes_append(&job->prompt.text, text.data, text.size);
    int rc = marks && !job->prompt.text.failed ? 0 : fail_nomem(err);
    if (!rc)
        rc = tokenizer_encode(job->model->tokenizer, text, memset(marks, literal, text.size),
                              &job->prompt.tokens, err);
    free(marks);
    return rc;
}

/* The text follows the header of a reply that does not think. */
static int continue_reply(struct job *job, struct trit_error *err)
{
    static const char close[] = "\n" THINK_CLOSE "\n\n";
    int rc =
        job->prompt.in_think ? extend(job, (struct span){close, strlen(close)}, false, err) : 0;
    job->prompt.in_think = job->prompt.thinks = false;
    return rc ? rc : extend(job, job->continued, true, err);
}

static json_t *merged_variables(json_t *servers, json_t *requests)
{
    json_t *merged = servers ? json_shallow(servers) : json_object();
    if (!requests || !json_object_update(merged, requests))
        return merged;
    json_decref(merged);
    return NULL;
}

static int render_conversation(struct job *job, const struct api_request *r, struct trit_error *err)
{
    if (!job->model->chat)
        return fail(err, TRIT_E_ARGUMENT, "%s", job->model->no_chat.message);
    struct template_input request = {
        .messages = json_shallow(r->messages),
        .tools = r->tools,
        .variables = merged_variables(job->models->settings->variables, r->variables),
        .thinking = preset_thinking(effort_of(job), budget_of(job)),
        .add_generation_prompt = !r->no_reply,
    };
    if (r->continue_final && !r->no_reply) {
        size_t last = json_array_size(r->messages) - 1;
        job->continued = json_span(json_object_get(json_array_get(r->messages, last), "content"));
        json_array_remove(request.messages, last);
        if (job->continued.size)
            request.thinking = THINKING_OFF;
    }
    int rc = request.messages && request.variables
                 ? chat_render(job->model->chat, &request, &job->prompt, err)
                 : fail_nomem(err);
    json_decref(request.messages);
    json_decref(request.variables);
    if (rc) /* whatever a template trips over came from the request, and a retry will not help */
        return rc == TRIT_E_NOMEM ? rc : TRIT_E_ARGUMENT;
    return job->continued.size ? continue_reply(job, err) : 0;
}

static size_t text_bytes(json_t *value)
{
    size_t size = json_string_length(value), i;
    const char *key;
    json_t *item;
    json_array_foreach (value, i, item)
        size += text_bytes(item);
    json_object_foreach (value, key, item)
        size += strlen(key) + text_bytes(item);
    return size;
}

int job_render(struct job *job, struct trit_error *err)
{
    const struct api_request *r = &job->exchange->request;
    size_t size = text_bytes(r->prompt) + text_bytes(r->messages) + text_bytes(r->tools);
    if (size > max_size(ALWAYS_TOKENIZED, HOPELESS_BYTES_PER_TOKEN * job->model->context)) {
        job->n_tokens = size / USUAL_BYTES_PER_TOKEN;
        return fail(err, TRIT_E_CONTEXT,
                    "the prompt has %zu bytes, and the context holds %zu tokens", size,
                    job->model->context);
    }
    int rc = r->prompt ? render_raw(job, r, err) : render_conversation(job, r, err);
    job->n_tokens = job->prompt.tokens.count;
    return rc;
}

static int check_places(const struct job *job, int32_t pad, struct trit_error *err)
{
    const struct api_request *r = &job->exchange->request;
    size_t places = 0, count = json_array_size(r->images);
    for (size_t i = 0; i < job->prompt.tokens.count; i++)
        places += job->prompt.tokens.ids[i] == pad;
    if (places == count)
        return 0;
    return fail(err, TRIT_E_ARGUMENT,
                "images: there are %zu, and the prompt has places for %zu; %s", count, places,
                r->prompt ? "write " MEDIA_MARKER " once for each"
                          : "the chat template must write " IMAGE_PAD " for each");
}

int job_add_images(struct job *job, struct trit_error *err)
{
    const json_t *sources = job->exchange->request.images;
    if (!json_array_size(sources))
        return 0;
    struct album *a = &job->album;
    struct chat_prompt *p = &job->prompt;
    int32_t pad = tokenizer_find(job->model->tokenizer, IMAGE_PAD);
    int rc = check_places(job, pad, err);
    if (!rc)
        rc = album_load(a, sources, &job->model->image_limits, err);
    if (!rc)
        rc = prompt_expand(p, job->model->tokenizer, a->images, a->count, err);
    job->n_tokens = p->tokens.count;
    return rc;
}

struct trit_prompt job_prompt(const struct job *job)
{
    return prompt_of(&job->prompt, job->album.images, job->album.count);
}

/* How to generate */

static int choose_sampling(struct job *job, const struct api_request *r, struct trit_error *err)
{
    const struct server_settings *settings = job->models->settings;
    size_t vocabulary = job->model->checkpoint->hp.vocabulary;
    for (size_t i = 0; i < r->n_biases; i++)
        if ((size_t)r->biases[i].token >= vocabulary)
            return fail(err, TRIT_E_ARGUMENT, "logit_bias: %d is not in the vocabulary of %zu",
                        r->biases[i].token, vocabulary);
    struct sampling *s = &job->options.sampling;
    *s = job->model->sampling;
    preset_apply_catalog(s, job->model->entry, job->prompt.thinks);
    preset_apply_overrides(s, &settings->sampling);
    preset_apply_overrides(s, &r->sampling);
    s->seed = preset_seed(number_first(r->sampling.seed, settings->sampling.seed));
    s->biases = r->biases;
    s->n_biases = r->n_biases;
    return sampling_check(s, err);
}

static int choose_limits(struct job *job, const struct api_request *r, struct trit_error *err)
{
    size_t count = job->prompt.tokens.count, context = job->model->context;
    if (!count)
        return fail(err, TRIT_E_ARGUMENT, "prompt: is empty");
    if (count >= context)
        return fail(err, TRIT_E_CONTEXT, "the prompt has %zu tokens, and the context holds %zu",
                    count, context);
    size_t room = budget_room(job->models, job->model, job->album.count);
    if (count >= room)
        return budget_refuse(job->models, job->model, count + 1, job->album.count, err);
    size_t asked = min_size(preset_limit(r->max_tokens, GENERATE_UNLIMITED),
                            preset_limit(job->models->settings->max_tokens, GENERATE_UNLIMITED));
    if (r->logprobs)
        asked = min_size(asked, MAX_LOGPROBS / (r->n * (r->top_logprobs + 1)));
    job->short_of_memory = room < context && room - count < asked;
    job->options.max_tokens = job->short_of_memory ? room - count : asked;
    job->options.thinking_budget = preset_thinking_budget(effort_of(job), budget_of(job));
    return 0;
}

static int compile_calls(struct job *job, const struct api_request *r, struct trit_error *err)
{
    struct grammar_tool *tools = calloc(json_array_size(r->tools) + 1, sizeof *tools);
    if (!tools)
        return fail_nomem(err);
    struct grammar_calls calls = {
        .tools = tools,
        .xml = job->model->call_format == CALL_FORMAT_XML,
        .parallel = !job->options.reply.tools.single_call,
    };
    for (size_t i = 0; i < json_array_size(r->tools); i++) {
        const json_t *function = json_object_get(json_array_get(r->tools, i), "function");
        const char *name = json_string_value(json_object_get(function, "name"));
        if (name && (!r->forced_tool || !strcmp(name, r->forced_tool)))
            tools[calls.n_tools++] = (struct grammar_tool){name, field_get(function, "parameters")};
    }
    int rc = calls.n_tools ? grammar_for_calls(&job->grammar, &calls, err)
                           : fail(err, TRIT_E_ARGUMENT, "tool_choice: there is no such tool");
    free(tools);
    return rc;
}

static int compile_grammar(struct job *job, const struct api_request *r, struct trit_error *err)
{
    if (r->tool_policy == TOOLS_REQUIRED)
        return compile_calls(job, r, err);
    if (r->format == OUTPUT_JSON_SCHEMA)
        return grammar_for_schema(&job->grammar, r->schema, r->strict_schema, err);
    return r->format == OUTPUT_JSON_OBJECT ? grammar_for_object(&job->grammar, err) : 0;
}

static struct reply_options reply_options_of(const struct job *job, const struct api_request *r)
{
    bool raw = r->prompt || job->continued.size;
    return (struct reply_options){
        .mode = raw                    ? REPLY_RAW
                : job->prompt.in_think ? REPLY_THINKING
                                       : REPLY_CHAT,
        .stop_strings = r->stop,
        .n_stop_strings = r->n_stop,
        .tools.declared = r->tool_policy == TOOLS_NONE ? NULL : r->tools,
        .tools.format = job->model->call_format,
        .tools.single_call = r->single_call || r->forced_tool,
    };
}

int job_prepare(struct job *job, struct trit_error *err)
{
    const struct api_request *r = &job->exchange->request;
    struct generate_options *o = &job->options;
    *o = generate_defaults();
    o->prompt = job->prompt.tokens.ids;
    o->n_prompt = job->prompt.tokens.count;
    o->reply = reply_options_of(job, r);
    o->closing_sentence = job->models->settings->budget_message;
    o->ignore_eos = r->ignore_eos;
    o->no_calls = r->tool_policy == TOOLS_NONE;
    o->may_call_instead =
        r->tool_policy == TOOLS_AUTO && json_array_size(r->tools) && !job->continued.size;
    o->logprobs = r->logprobs;
    o->top_logprobs = r->top_logprobs;
    int rc = choose_sampling(job, r, err);
    if (!rc)
        rc = choose_limits(job, r, err);
    return rc ? rc : compile_grammar(job, r, err);
}
