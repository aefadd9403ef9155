#include "model/lora/peft.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <math.h>
#include <pcre2.h>
#include <stdlib.h>

#include "base/json.h"

#define CONFIG "adapter_config.json"
#define TENSORS "adapter_model.safetensors"

enum {
    MATCH_LIMIT = 10000, /* steps; a module's name has about 50 characters */
    MAX_PATTERNS = 4096,
};

/* These keys are read here, or only say how training went, or list what the tensors show anyway. */
static const char *const KNOWN_KEYS[] = {
    "peft_type",
    "r",
    "lora_alpha",
    "use_rslora",
    "rank_pattern",
    "alpha_pattern",
    "init_lora_weights",
    "ensure_weight_tying",
    "auto_mapping",
    "base_model_name_or_path",
    "revision",
    "peft_version",
    "task_type",
    "inference_mode",
    "target_modules",
    "exclude_modules",
    "layers_to_transform",
    "layers_pattern",
    "lora_dropout",
    "fan_in_fan_out",
    "megatron_core",
    "megatron_config",
    "qalora_group_size",
    "eva_config",
    "runtime_config",
    NULL,
};

/* The other ways to start, such as PiSSA and LoftQ, change the model's own weights as well. */
static const char *const PLAIN_STARTS[] = {"gaussian", "eva", "orthogonal", NULL};

static bool is_among(struct span word, const char *const *list)
{
    while (*list && !span_equals(word, *list))
        list++;
    return *list != NULL;
}

/* Each release of PEFT adds variants, and saves those that are not in use with such a value. */
static bool is_off(const json_t *value)
{
    return json_is_null(value) || json_is_false(value) || span_equals(json_span(value), "none") ||
           (json_is_array(value) && !json_array_size(value)) ||
           (json_is_object(value) && !json_object_size(value));
}

static int refuse_key(const char *key, struct trit_error *err)
{
    return fail(err, TRIT_E_UNSUPPORTED,
                "unsupported: " CONFIG " sets %.64s, and trit runs plain LoRA only; merge this "
                "adapter into a float model instead",
                key);
}

static int check_config(json_t *config, struct trit_error *err)
{
    const json_t *start = json_object_get(config, "init_lora_weights");
    const json_t *rslora = json_object_get(config, "use_rslora");
    const char *key;
    json_t *value;
    if (!span_equals(json_span(json_object_get(config, "peft_type")), "LORA"))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "unsupported: the peft_type of " CONFIG " is not LORA");
    if (json_is_string(start) && !is_among(json_span(start), PLAIN_STARTS))
        return refuse_key("init_lora_weights", err);
    if (rslora && !json_is_null(rslora) && !json_is_boolean(rslora))
        return fail(err, TRIT_E_FORMAT, "damaged: use_rslora in " CONFIG " is not true or false");
    json_object_foreach (config, key, value) {
        if (!is_among(span_of(key), KNOWN_KEYS) && !is_off(value))
            return refuse_key(key, err);
    }
    return 0;
}

bool peft_is_file(const char *path)
{
    return !strcmp(path_base_name(path), CONFIG) || !strcmp(path_base_name(path), TENSORS);
}

int peft_open(json_t **config, struct safetensors *tensors, const char *folder,
              struct trit_error *err)
{
    char *path = path_join(folder, CONFIG);
    int rc = path ? file_read_json(path, config, err) : fail_nomem(err);
    free(path);
    if (rc == TRIT_E_NOT_FOUND)
        return fail(err, rc, "%s: no " CONFIG " in this folder; give a .gguf file or a PEFT folder",
                    folder);
    if (rc)
        return rc;
    rc = check_config(*config, err);
    if (rc) {
        error_prefix(err, folder);
        return rc;
    }
    rc = safetensors_open_file(tensors, folder, TENSORS, err);
    return rc == TRIT_E_NOT_FOUND
               ? fail(err, rc, "%s: no " TENSORS "; save the adapter with safe_serialization",
                      folder)
               : rc;
}

/* Patterns */

/* Returns PCRE2's result: a positive number for a match, and else a negative code. */
static int run_pattern(const struct bytes *pattern, struct span module)
{
    int result = PCRE2_ERROR_NOMEMORY;
    PCRE2_SIZE offset;
    pcre2_code *code = pattern->failed ? NULL
                                       : pcre2_compile((PCRE2_SPTR)pattern->data, pattern->size,
                                                       PCRE2_ANCHORED, &result, &offset, NULL);
    if (!code)
        return result == PCRE2_ERROR_NOMEMORY || result == PCRE2_ERROR_HEAP_FAILED
                   ? PCRE2_ERROR_NOMEMORY
                   : PCRE2_ERROR_BADDATA;
    pcre2_match_data *data = pcre2_match_data_create_from_pattern(code, NULL);
    result = data ? pcre2_match(code, (PCRE2_SPTR)module.data, module.size, 0, 0, data, NULL)
                  : PCRE2_ERROR_NOMEMORY;
    pcre2_match_data_free(data);
    pcre2_code_free(code);
    return result;
}

/* A key is a regular expression for the end of a module's name, from a dot on. */
static int matches(bool *out, const char *key, struct span module, struct trit_error *err)
{
    struct bytes pattern = {0};
    bytes_printf(&pattern, "(*LIMIT_MATCH=%d)(.*\\.)?(%s)$", MATCH_LIMIT, key);
    const int result = run_pattern(&pattern, module);
    bytes_free(&pattern);
    *out = result > 0;
    if (result == PCRE2_ERROR_NOMEMORY)
        return fail_nomem(err);
    if (result > 0 || result == PCRE2_ERROR_NOMATCH)
        return 0;
    return fail(err, TRIT_E_FORMAT,
                "the pattern '%.200s' in " CONFIG " is not a regular expression, or is too slow",
                key);
}

/* Finds a module's value: that of the first of `patterns` to match it, or else that of `key`. */
static int setting(double *out, const json_t *config, const char *key, const char *patterns,
                   struct span module, struct trit_error *err)
{
    json_t *list = json_object_get(config, patterns), *value;
    const json_t *chosen = json_object_get(config, key);
    const char *pattern;
    if (list && !is_off(list) && (!json_is_object(list) || json_object_size(list) > MAX_PATTERNS))
        return fail(err, TRIT_E_FORMAT, "%s in " CONFIG " must be an object of at most %d patterns",
                    patterns, MAX_PATTERNS);
    json_object_foreach (list, pattern, value) {
        bool found;
        const int rc = matches(&found, pattern, module, err);
        if (rc)
            return rc;
        if (found) {
            chosen = value;
            key = patterns;
            break;
        }
    }
    *out = json_number_value(chosen);
    return json_is_number(chosen)
               ? 0
               : fail(err, TRIT_E_FORMAT, "damaged: " CONFIG " has no number for %s", key);
}

int peft_scale(double *out, const json_t *config, struct span module, size_t rank,
               struct trit_error *err)
{
    double r, alpha;
    int rc = setting(&r, config, "r", "rank_pattern", module, err);
    if (!rc)
        rc = setting(&alpha, config, "lora_alpha", "alpha_pattern", module, err);
    if (rc)
        return rc;
    if (r != (double)rank)
        return fail(err, TRIT_E_FORMAT,
                    "damaged: the tensors of %.*s have rank %zu, but " CONFIG " says %g",
                    (int)min_size(module.size, 200), module.data, rank, r);
    *out = alpha / (json_is_true(json_object_get(config, "use_rslora")) ? sqrt(r) : r);
    return 0;
}

int peft_check_untied(const json_t *config, struct trit_error *err)
{
    const json_t *tying = json_object_get(config, "ensure_weight_tying");
    return tying && !is_off(tying) ? refuse_key("ensure_weight_tying", err) : 0;
}
