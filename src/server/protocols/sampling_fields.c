#include "server/protocols/sampling_fields.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SEED 0x1p63

/* Numbers */

static const struct {
    const char *name, *alias;
} ALIASES[] = {
    {"repeat_penalty", "repetition_penalty"},
    {"typical_p", "typ_p"},
};

static const char *key_for(const json_t *body, const char *name)
{
    for (size_t i = 0; !field_get(body, name) && i < COUNT_OF(ALIASES); i++)
        if (!strcmp(name, ALIASES[i].name))
            return ALIASES[i].alias;
    return name;
}

static int parse_numbers(struct sampling_overrides *s, const json_t *body, struct trit_error *err)
{
    int rc = field_whole(body, "seed", -MAX_SEED, MAX_SEED, &s->seed, err);
    if (s->seed.value == UINT32_MAX) /* which is -1 to llama-server */
        s->seed.value = -1;
    for (const struct sampling_setting *t = sampling_settings; !rc && t->name; t++) {
        const char *key = key_for(body, t->name);
        struct number *out = (void *)((char *)s + t->override);
        /* vLLM turns top_k off with -1. */
        rc = number_from_json(field_get(body, key), key, t->whole, out == &s->top_k ? -1 : t->least,
                              t->most, out, err);
    }
    s->top_k.value = fmax(0, s->top_k.value);
    return rc;
}

/* The order of the samplers */

#define SETTING(name) offsetof(struct sampling_overrides, name)

/* These are llama-server's samplers in their usual order, which is the only one that trit has. */
static const struct stage {
    const char *names; /* with its letter */
    double off;
    size_t setting;
} STAGES[] = {
    {"e penalties", 0, SETTING(repeat_last_n)},
    {"d dry", 0, SETTING(dry_multiplier)},
    {"s top_n_sigma top-n-sigma", 0, SETTING(top_n_sigma)},
    {"k top_k top-k", 0, SETTING(top_k)},
    {"y typ_p typ-p typ typical typical_p typical-p", 1, SETTING(typical_p)},
    {"p top_p top-p nucleus", 1, SETTING(top_p)},
    {"m min_p min-p", 0, SETTING(min_p)},
    {"x xtc", 0, SETTING(xtc_probability)},
    {"t temperature temp", 1, SETTING(temperature)},
};

/* These do nothing unless they have a setting, which is refused. */
#define IDLE_STAGES "a adaptive_p adaptive-p f tfs_z tfs"

static void switch_off(struct sampling_overrides *s, size_t from, size_t to)
{
    for (const struct stage *stage = STAGES + from; stage < STAGES + to; stage++)
        *(struct number *)(void *)((char *)s + stage->setting) = (struct number){true, stage->off};
}

/* `samplers` is an array of names or a string of letters. One that it does not list is off. */
static int parse_order(struct sampling_overrides *s, const json_t *body, struct trit_error *err)
{
    const json_t *list = field_get(body, "samplers");
    if (list && !json_is_array(list) && !json_is_string(list))
        return fail(err, TRIT_E_ARGUMENT, "samplers: must be an array of names");
    size_t count = json_array_size(list) + json_string_length(list), next = 0;
    for (size_t i = 0; i < count; i++) {
        struct span name = json_is_array(list) ? json_span(json_array_get(list, i))
                                               : (struct span){json_string_value(list) + i, 1};
        if (word_is_among(name, IDLE_STAGES))
            continue;
        size_t stage = next;
        while (stage < COUNT_OF(STAGES) && !word_is_among(name, STAGES[stage].names))
            stage++;
        if (stage == COUNT_OF(STAGES))
            return fail(err, TRIT_E_ARGUMENT,
                        "samplers: the only order is penalties, dry, top_n_sigma, top_k, typ_p, "
                        "top_p, min_p, xtc, temperature");
        switch_off(s, next, stage);
        next = stage + 1;
    }
    if (count)
        switch_off(s, next, COUNT_OF(STAGES));
    return 0;
}

/* Lists */

static int parse_breakers(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    static const char key[] = "dry_sequence_breakers";
    /* While DRY is off, front ends send its breakers in any form. */
    if (number_or(r->sampling.dry_multiplier, 1) == 0)
        return 0;
    json_t *list = NULL;
    int rc = field_array(body, key, &list, err);
    if (!list)
        return rc;
    if (json_array_size(list) > MAX_STOP_STRINGS)
        return fail(err, TRIT_E_ARGUMENT, "%s: more than %d strings", key, MAX_STOP_STRINGS);
    r->dry_breakers = calloc(json_array_size(list) + 1, sizeof *r->dry_breakers);
    if (!r->dry_breakers)
        return fail_nomem(err);
    for (size_t i = 0; !rc && i < json_array_size(list); i++)
        rc = string_from_json(json_array_get(list, i), key, &r->dry_breakers[r->n_dry_breakers++],
                              err);
    return rc;
}

/* `false` forbids the token. */
static int add_bias(struct chat_request *r, double token, const json_t *bias,
                    struct trit_error *err)
{
    double amount = json_is_false(bias) ? -INFINITY : json_number_value(bias);
    if (!(token >= 0 && token <= INT32_MAX) ||
        !(json_is_false(bias) || (json_is_number(bias) && fabs(amount) < 1e30)))
        return fail(err, TRIT_E_ARGUMENT,
                    "logit_bias: must give a number for each token id, as in {\"15043\": 1.5}");
    r->biases[r->n_biases++] = (struct logit_bias){(int32_t)token, (float)amount};
    return 0;
}

/* OpenAI writes {"id": bias}, and llama-server also [[id, bias]]. */
static int parse_biases(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    json_t *biases = field_get(body, "logit_bias"), *item;
    if (!biases)
        return 0;
    if (!json_is_object(biases) && !json_is_array(biases))
        return fail(err, TRIT_E_ARGUMENT, "logit_bias: must be an object");
    r->biases = calloc(json_object_size(biases) + json_array_size(biases) + 1, sizeof *r->biases);
    if (!r->biases)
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

int request_parse_sampling(struct chat_request *r, const json_t *body, struct trit_error *err)
{
    int rc = parse_numbers(&r->sampling, body, err);
    if (!rc)
        rc = parse_order(&r->sampling, body, err);
    if (!rc)
        rc = parse_breakers(r, body, err);
    return rc ? rc : parse_biases(r, body, err);
}
