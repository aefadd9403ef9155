/* Sampling settings: their defaults, their ranges, and their names in a model's files. */
#include <float.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/sample/sampler.h"

#define FIELD(name) offsetof(struct sampling, name)

static const struct setting {
    const char *name;
    size_t offset;
    bool is_int;
    double least, most;
    const char *range;
    const char *gguf_key, *json_key; /* NULL if the format has none */
} SETTINGS[] = {
    {"temperature", FIELD(temperature), false, 0, FLT_MAX, "0 or more", "general.sampling.temp",
     "temperature"},
    {"top-k", FIELD(top_k), true, 0, INT_MAX, "0 or more", "general.sampling.top_k", "top_k"},
    {"top-p", FIELD(top_p), false, 0, 1, "between 0 and 1", "general.sampling.top_p", "top_p"},
    {"min-p", FIELD(min_p), false, 0, 1, "between 0 and 1", "general.sampling.min_p", "min_p"},
    {"repeat penalty", FIELD(repeat_penalty), false, FLT_MIN, FLT_MAX, "more than 0",
     "general.sampling.penalty_repeat", "repetition_penalty"},
    {"presence penalty", FIELD(presence_penalty), false, -FLT_MAX, FLT_MAX, "finite", NULL,
     "presence_penalty"},
    {"frequency penalty", FIELD(frequency_penalty), false, -FLT_MAX, FLT_MAX, "finite", NULL,
     "frequency_penalty"},
    {"penalty window", FIELD(penalty_last_n), true, -1, INT_MAX, "-1 or more",
     "general.sampling.penalty_last_n", NULL},
    {"typical-p", FIELD(typical_p), false, -FLT_MAX, FLT_MAX, "finite", NULL, NULL},
    {"top-n-sigma", FIELD(top_n_sigma), false, -FLT_MAX, FLT_MAX, "finite", NULL, NULL},
    {"XTC probability", FIELD(xtc_probability), false, -FLT_MAX, FLT_MAX, "finite", NULL, NULL},
    {"XTC threshold", FIELD(xtc_threshold), false, -FLT_MAX, FLT_MAX, "finite", NULL, NULL},
    {"DRY multiplier", FIELD(dry_multiplier), false, -FLT_MAX, FLT_MAX, "finite", NULL, NULL},
    {"DRY base", FIELD(dry_base), false, -FLT_MAX, FLT_MAX, "finite", NULL, NULL},
    {"DRY allowed length", FIELD(dry_allowed_length), true, 0, INT_MAX, "0 or more", NULL, NULL},
    {"DRY window", FIELD(dry_last_n), true, -1, INT_MAX, "-1 or more", NULL, NULL},
};

struct sampling sampling_defaults(void)
{
    static const char *const BREAKERS[] = {"\n", ":", "\"", "*"};
    return (struct sampling){
        .temperature = 0.8F,
        .top_k = 40,
        .top_p = 0.95F,
        .min_p = 0.05F,
        .typical_p = 1,
        .top_n_sigma = -1,
        .xtc_threshold = 0.1F,
        .repeat_penalty = 1,
        .penalty_last_n = 64,
        .dry_base = 1.75F,
        .dry_allowed_length = 2,
        .dry_last_n = 64,
        .dry_breakers = BREAKERS,
        .n_dry_breakers = COUNT_OF(BREAKERS),
    };
}

static int check(const struct setting *setting, double value, enum trit_status status,
                 struct trit_error *err)
{
    if (value >= setting->least && value <= setting->most)
        return 0;
    return fail(err, status, "%s: %g is out of range; it must be %s", setting->name, value,
                setting->range);
}

static int check_breakers(const struct sampling *s, struct trit_error *err)
{
    bool fits = s->n_dry_breakers <= DRY_MAX_BREAKERS;
    for (size_t i = 0; fits && i < s->n_dry_breakers; i++)
        fits = strlen(s->dry_breakers[i]) <= DRY_MAX_BREAKER_SIZE;
    if (fits)
        return 0;
    return fail(err, TRIT_E_ARGUMENT, "DRY sequence breakers: the limit is %d, of %d bytes each",
                DRY_MAX_BREAKERS, DRY_MAX_BREAKER_SIZE);
}

int sampling_check(const struct sampling *s, struct trit_error *err)
{
    int rc = check_breakers(s, err);
    for (size_t i = 0; !rc && i < COUNT_OF(SETTINGS); i++) {
        const void *field = (const char *)s + SETTINGS[i].offset;
        double value = SETTINGS[i].is_int ? (double)*(const int *)field : *(const float *)field;
        rc = check(&SETTINGS[i], value, TRIT_E_ARGUMENT, err);
    }
    for (size_t i = 0; !rc && i < s->n_biases; i++)
        if (isnan(s->biases[i].bias))
            rc = fail(err, TRIT_E_ARGUMENT, "logit bias: that of token %d is not a number",
                      s->biases[i].token);
    return rc;
}

static int store(struct sampling *s, const struct setting *setting, double value, const char *path,
                 struct trit_error *err)
{
    if (setting->offset == FIELD(top_k) && value < 0)
        value = 0; /* Other engines write -1 for off. */
    void *field = (char *)s + setting->offset;
    int rc = check(setting, value, TRIT_E_FORMAT, err);
    if (rc)
        error_prefix(err, path);
    else if (setting->is_int)
        *(int *)field = (int)value;
    else
        *(float *)field = (float)value;
    return rc;
}

static int read_gguf(struct sampling *s, const struct gguf *g, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(SETTINGS); i++) {
        double value;
        if (SETTINGS[i].gguf_key && gguf_number(gguf_find(g, SETTINGS[i].gguf_key), 0, &value))
            rc = store(s, &SETTINGS[i], value, g->file.path, err);
    }
    return rc;
}

static int read_json(struct sampling *s, const char *path, struct trit_error *err)
{
    json_t *root = NULL;
    int rc = file_read_json(path, &root, err);
    for (size_t i = 0; !rc && i < COUNT_OF(SETTINGS); i++) {
        const json_t *value =
            SETTINGS[i].json_key ? json_object_get(root, SETTINGS[i].json_key) : NULL;
        if (json_is_number(value))
            rc = store(s, &SETTINGS[i], json_number_value(value), path, err);
    }
    json_decref(root);
    return rc == TRIT_E_NOT_FOUND ? 0 : rc;
}

int sampling_from_checkpoint(struct sampling *s, const struct checkpoint *checkpoint,
                             struct trit_error *err)
{
    if (checkpoint->container == CONTAINER_GGUF)
        return read_gguf(s, &checkpoint->gguf, err);
    char *path = path_join(checkpoint->path, "generation_config.json");
    int rc = path ? read_json(s, path, err) : fail_nomem(err);
    free(path);
    return rc;
}
