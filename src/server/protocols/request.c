#include "server/protocols/request.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SEED 0x1p63

void request_free(struct api_request *r)
{
    chat_request_free(&r->chat);
    *r = (struct api_request){0};
}

#define FIELD(name) offsetof(struct api_request, name)

/* Of two spellings, the later wins. */
static const struct {
    const char *key;
    size_t offset;
    bool whole;
    double least, most;
} NUMBERS[] = {
    {"n_predict", FIELD(chat.max_tokens), true, -2, 0x1p63},
    {"max_tokens", FIELD(chat.max_tokens), true, -1, 0x1p63},
    {"max_output_tokens", FIELD(chat.max_tokens), true, -1, 0x1p63},
    {"max_completion_tokens", FIELD(chat.max_tokens), true, -1, 0x1p63},
    {"temperature", FIELD(chat.sampling.temperature), false, 0, 100},
    {"top_k", FIELD(chat.sampling.top_k), true, -1, INT32_MAX},
    {"top_p", FIELD(chat.sampling.top_p), false, 0, 1},
    {"min_p", FIELD(chat.sampling.min_p), false, 0, 1},
    {"repetition_penalty", FIELD(chat.sampling.repeat_penalty), false, 0.01, 100},
    {"repeat_penalty", FIELD(chat.sampling.repeat_penalty), false, 0.01, 100},
    {"repeat_last_n", FIELD(chat.sampling.repeat_last_n), true, -1, INT32_MAX},
    {"presence_penalty", FIELD(chat.sampling.presence_penalty), false, -100, 100},
    {"frequency_penalty", FIELD(chat.sampling.frequency_penalty), false, -100, 100},
    {"seed", FIELD(chat.sampling.seed), true, -MAX_SEED, MAX_SEED},
    {"speculative.n_max", FIELD(chat.max_drafts), true, 0, INT32_MAX},
};

static const struct {
    const char *key;
    size_t offset;
} FLAGS[] = {
    {"stream", FIELD(stream)},
    {"ignore_eos", FIELD(chat.ignore_eos)},
    {"return_progress", FIELD(return_progress)},
    {"timings_per_token", FIELD(timings_per_token)},
};

static int parse_scalars(struct api_request *r, const json_t *body, struct trit_error *err)
{
    int rc = field_string(body, "model", &r->model, err);
    if (!rc)
        rc = field_string(body, "cache_salt", &r->cache_salt, err);
    for (size_t i = 0; !rc && i < COUNT_OF(NUMBERS); i++)
        rc = number_from_json(field_get(body, NUMBERS[i].key), NUMBERS[i].key, NUMBERS[i].whole,
                              NUMBERS[i].least, NUMBERS[i].most,
                              (void *)((char *)r + NUMBERS[i].offset), err);
    for (size_t i = 0; !rc && i < COUNT_OF(FLAGS); i++)
        rc = field_bool(body, FLAGS[i].key, (bool *)((char *)r + FLAGS[i].offset), err);
    r->chat.sampling.top_k.value =
        fmax(0, r->chat.sampling.top_k.value); /* others write -1 for off */

    struct number n = {0};
    bool cache = true;
    if (!rc)
        rc = field_whole(body, "n_cmpl", 1, MAX_CHOICES, &n, err);
    if (!rc)
        rc = field_whole(body, "n", 1, MAX_CHOICES, &n, err);
    if (!rc)
        rc = field_bool(body, "cache_prompt", &cache, err);
    r->chat.n = (size_t)number_or(n, 1);
    r->chat.no_cache = !cache;
    r->chat.repair = true;
    return rc;
}

/* An empty string would end every reply at once, and is taken to mean none. */
static int parse_stop(struct api_request *r, const json_t *body, const char *key,
                      struct trit_error *err)
{
    const json_t *value = field_get(body, key);
    size_t count = json_is_array(value) ? json_array_size(value) : value != NULL;
    if (count > MAX_STOP_STRINGS - r->chat.n_stop)
        return fail(err, TRIT_E_ARGUMENT, "%s: more than %d strings", key, MAX_STOP_STRINGS);
    int rc = 0;
    for (size_t i = 0; !rc && i < count; i++) {
        const char *text = "";
        rc = string_from_json(json_is_array(value) ? json_array_get(value, i) : value, key, &text,
                              err);
        if (strlen(text) > MAX_STOP_BYTES)
            return fail(err, TRIT_E_ARGUMENT, "%s: a string is longer than %d bytes", key,
                        MAX_STOP_BYTES);
        if (!rc && *text)
            rc = chat_request_add_stop(&r->chat, text, err);
    }
    return rc;
}

static int parse_logprobs(struct api_request *r, const json_t *body, struct trit_error *err)
{
    struct number top = {0};
    int rc = field_whole(body, "n_probs", 0, MAX_TOP_LOGPROBS, &top, err);
    if (!rc)
        rc = field_whole(body, "top_logprobs", 0, MAX_TOP_LOGPROBS, &top, err);
    r->chat.logprobs = top.value > 0 || json_is_number(field_get(body, "logprobs"));
    if (!rc && json_is_number(field_get(body, "logprobs")))
        rc = field_whole(body, "logprobs", 0, MAX_TOP_LOGPROBS, &top, err);
    else if (!rc)
        rc = field_bool(body, "logprobs", &r->chat.logprobs, err);
    r->chat.top_logprobs = (size_t)top.value;
    return rc;
}

/* `false` forbids the token. */
static int add_bias(struct api_request *r, double token, const json_t *bias, struct trit_error *err)
{
    double amount = json_is_false(bias) ? -INFINITY : json_number_value(bias);
    if (!(token >= 0 && token <= INT32_MAX) ||
        !(json_is_false(bias) || (json_is_number(bias) && fabs(amount) < 1e30)))
        return fail(err, TRIT_E_ARGUMENT,
                    "logit_bias: must give a number for each token id, as in {\"15043\": 1.5}");
    r->chat.biases[r->chat.n_biases++] = (struct logit_bias){(int32_t)token, (float)amount};
    return 0;
}

/* OpenAI writes {"id": bias}, and llama-server also [[id, bias]]. */
static int parse_biases(struct api_request *r, const json_t *body, struct trit_error *err)
{
    json_t *biases = field_get(body, "logit_bias"), *item;
    if (!biases)
        return 0;
    if (!json_is_object(biases) && !json_is_array(biases))
        return fail(err, TRIT_E_ARGUMENT, "logit_bias: must be an object");
    r->chat.biases =
        calloc(json_object_size(biases) + json_array_size(biases) + 1, sizeof *r->chat.biases);
    if (!r->chat.biases)
        return fail_nomem(err);
    int rc = 0;
    const char *key;
    json_object_foreach (biases, key, item) {
        bool digits = *key && !key[strspn(key, "0123456789")];
        rc = rc ? rc : add_bias(r, digits ? strtod(key, NULL) : -1, item, err);
    }
    for (size_t i = 0; !rc && i < json_array_size(biases); i++) {
        const json_t *pair = json_array_get(biases, i), *id = json_array_get(pair, 0);
        rc = add_bias(r, json_is_integer(id) ? json_number_value(id) : -1, json_array_get(pair, 1),
                      err);
    }
    return rc;
}

static int parse_template_fields(struct api_request *r, const json_t *body, struct trit_error *err)
{
    const char *format = NULL;
    json_t *variables = NULL;
    int rc = field_object(body, "chat_template_kwargs", &variables, err);
    if (!rc)
        rc = field_string(body, "reasoning_format", &format, err);
    r->chat.variables = json_incref(variables);
    if (format)
        r->chat.inline_reasoning = !strcmp(format, "none");
    return rc;
}

static int parse_speculative(struct api_request *r, const json_t *body, struct trit_error *err)
{
    json_t *nested = NULL;
    int rc = field_object(body, "speculative", &nested, err);
    return rc ? rc
              : number_from_json(field_get(nested, "n_max"), "speculative.n_max", true, 0,
                                 INT32_MAX, &r->chat.max_drafts, err);
}

int request_parse_common(struct api_request *r, json_t *body, struct trit_error *err)
{
    int rc = parse_scalars(r, body, err);
    if (!rc)
        rc = parse_stop(r, body, "stop", err);
    if (!rc)
        rc = parse_stop(r, body, "stop_sequences", err);
    if (!rc)
        rc = parse_logprobs(r, body, err);
    if (!rc)
        rc = parse_speculative(r, body, err);
    if (!rc)
        rc = parse_biases(r, body, err);
    return rc ? rc : parse_template_fields(r, body, err);
}
