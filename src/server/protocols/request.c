#include "server/protocols/request.h"

#include <string.h>

#include "server/protocols/refusals.h"
#include "server/protocols/sampling_fields.h"

void request_free(struct api_request *r)
{
    chat_request_free(&r->chat);
    bytes_free(&r->choices_grammar);
    *r = (struct api_request){0};
}

#define FIELD(name) offsetof(struct api_request, name)

/* Of two spellings, the later wins. */
static const struct {
    const char *path;
    size_t offset;
    double least, most;
} LIMITS[] =
    {
        {"n_predict", FIELD(chat.max_tokens), -2, 0x1p63},
        {"max_tokens", FIELD(chat.max_tokens), -1, 0x1p63},
        {"max_output_tokens", FIELD(chat.max_tokens), -1, 0x1p63},
        {"max_completion_tokens", FIELD(chat.max_tokens), -1, 0x1p63},
        {"speculative.n_max", FIELD(chat.max_drafts), 0, INT32_MAX},
},
  COUNTS[] = {
      {"n_cmpl", FIELD(chat.n), 1, MAX_CHOICES},
      {"n", FIELD(chat.n), 1, MAX_CHOICES},
      {"min_tokens", FIELD(chat.min_tokens), 0, INT32_MAX},
      {"n_probs", FIELD(chat.top_logprobs), 0, MAX_TOP_LOGPROBS},
      {"top_logprobs", FIELD(chat.top_logprobs), 0, MAX_TOP_LOGPROBS},
};

static const struct {
    const char *path;
    size_t offset;
    bool inverted;
} FLAGS[] = {
    {"stream", FIELD(stream), false},
    {"stream_options.include_usage", FIELD(usage_apart), false},
    {"ignore_eos", FIELD(chat.ignore_eos), false},
    {"cache_prompt", FIELD(chat.no_cache), true},
    {"return_progress", FIELD(return_progress), false},
    {"timings_per_token", FIELD(timings_per_token), false},
    {"include_reasoning", FIELD(hides_thought), true},
    {"reasoning.exclude", FIELD(hides_thought), false},
};

static const struct {
    const char *path;
    size_t offset;
} STRINGS[] = {
    {"model", FIELD(model)},
    {"cache_salt", FIELD(cache_salt)},
    {"reasoning_budget_message", FIELD(chat.budget_message)},
};

/* The tables above look into these. */
static const char *const OBJECTS[] = {"speculative", "stream_options", "reasoning"};

static int parse_scalars(struct api_request *r, const json_t *body, struct trit_error *err)
{
    char *base = (char *)r;
    json_t *object;
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(OBJECTS); i++)
        rc = field_object(body, OBJECTS[i], &object, err);
    for (size_t i = 0; !rc && i < COUNT_OF(STRINGS); i++)
        rc = field_string(body, STRINGS[i].path, (void *)(base + STRINGS[i].offset), err);
    for (size_t i = 0; !rc && i < COUNT_OF(LIMITS); i++)
        rc = field_whole(body, LIMITS[i].path, LIMITS[i].least, LIMITS[i].most,
                         (void *)(base + LIMITS[i].offset), err);
    for (size_t i = 0; !rc && i < COUNT_OF(COUNTS); i++) {
        size_t *count = (void *)(base + COUNTS[i].offset);
        struct number n = {0};
        rc = field_whole(body, COUNTS[i].path, COUNTS[i].least, COUNTS[i].most, &n, err);
        *count = (size_t)number_or(n, (double)*count);
    }
    for (size_t i = 0; !rc && i < COUNT_OF(FLAGS); i++) {
        bool *flag = (void *)(base + FLAGS[i].offset), value = *flag != FLAGS[i].inverted;
        rc = field_bool(body, FLAGS[i].path, &value, err);
        *flag = value != FLAGS[i].inverted;
    }
    r->chat.n = max_size(r->chat.n, 1);
    return rc;
}

/* An empty string would end every reply at once, and is taken to mean none. */
static int parse_stop(struct chat_request *r, const json_t *body, const char *key,
                      struct trit_error *err)
{
    const json_t *value = field_get(body, key);
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    if (count > MAX_STOP_STRINGS - r->n_stop)
        return fail(err, TRIT_E_ARGUMENT, "%s: more than %d strings", key, MAX_STOP_STRINGS);
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        const char *text = "";
        rc = string_from_json(json_is_array(value) ? json_array_get(value, i) : value, key, &text,
                              err);
        if (strlen(text) > MAX_STOP_BYTES)
            return fail(err, TRIT_E_ARGUMENT, "%s: a string is longer than %d bytes", key,
                        MAX_STOP_BYTES);
        if (*text)
            rc = chat_request_add_stop(r, text, err);
    }
    return rc;
}

static int parse_stop_tokens(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    static const char key[] = "stop_token_ids";
    json_t *ids = NULL;
    int rc = field_array(body, key, &ids, err);
    if (json_array_size(ids) > MAX_STOP_STRINGS)
        return fail(err, TRIT_E_ARGUMENT, "%s: more than %d tokens", key, MAX_STOP_STRINGS);
    for (size_t i = 0; !rc && i < json_array_size(ids); i++) {
        struct number id = {0};
        rc = number_from_json(json_array_get(ids, i), key, true, 0, INT32_MAX, &id, err);
        if (!rc)
            rc = token_list_push(&r->stop_token_ids, (int32_t)id.value, err);
    }
    return rc;
}

/* Chat Completions writes a boolean, and the older protocols a count. */
static int parse_logprobs(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    r->logprobs = r->top_logprobs > 0;
    if (!json_is_number(field_get(body, "logprobs")))
        return field_bool(body, "logprobs", &r->logprobs, err);
    struct number top = {0};
    int rc = field_whole(body, "logprobs", 0, MAX_TOP_LOGPROBS, &top, err);
    r->logprobs = true;
    r->top_logprobs = (size_t)top.value;
    return rc;
}

static int parse_template_fields(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    json_t *variables = NULL;
    int rc = field_object(body, "chat_template_kwargs", &variables, err);
    r->variables = json_incref(variables);
    if (field_get(body, "reasoning_format"))
        r->inline_reasoning = field_is(body, "reasoning_format", "none");
    return rc;
}

int request_parse_common(struct api_request *r, json_t *body, struct trit_error *err)
{
    int rc = refuse_common_fields(body, err);
    if (!rc)
        rc = parse_scalars(r, body, err);
    if (!rc)
        rc = request_parse_sampling(&r->chat, body, err);
    if (!rc)
        rc = parse_stop(&r->chat, body, "stop", err);
    if (!rc)
        rc = parse_stop(&r->chat, body, "stop_sequences", err);
    if (!rc)
        rc = parse_stop_tokens(&r->chat, body, err);
    if (!rc)
        rc = parse_logprobs(&r->chat, body, err);
    return rc ? rc : parse_template_fields(&r->chat, body, err);
}

int request_expect_one_choice(const struct api_request *r, struct trit_error *err)
{
    return r->chat.n > 1
               ? fail(err, TRIT_E_ARGUMENT, "n: must be 1; /v1/chat/completions gives more")
               : 0;
}
