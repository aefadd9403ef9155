#include "server/protocols/refusals.h"

#include <stdio.h>

#define STATELESS "this server keeps no conversation, so send the whole of it"
#define USE_GRAMMAR "use json_schema or grammar"
#define USE_BIAS "use logit_bias"

static const struct refusal COMMON[] = {
    /* OpenAI */
    {"audio", "", "the reply is text"},
    {"background", "false", STATELESS},
    {"background_options", "{}", STATELESS},
    {"best_of", "1", "use n"},
    {"conversation", "", STATELESS},
    {"function_call", "none auto", "use tool_choice"},
    {"functions", "", "send them as tools"},
    {"image.context_compression", "auto disabled", NULL},
    {"modalities", "text", "the reply is text"},
    {"moderation", "", NULL},
    {"previous_response_id", "", STATELESS},
    {"prompt_cache_options.prewarm", "false", "ask for one token"},
    {"reasoning.experimental", "{}", NULL},
    {"reasoning.mode", "standard", NULL},
    {"suffix", "", NULL},
    {"truncation", "disabled auto", NULL}, /* An overflow refuses "auto". */
    {"web_search_options", "", "this server runs no tools"},

    /* Anthropic */
    {"compaction", "", "this server never shortens a conversation"},
    {"container", "", "this server runs no tools"},
    {"mcp_servers", "", "this server runs no tools"},
    {"output_config.task_budget", "", NULL},
    {"resumption.type", "disabled", NULL},
    {"thread", "", STATELESS},

    /* llama-server */
    {"adaptive_target", "negative", NULL},
    {"chat_format", "0", NULL},
    {"chat_parser", "", NULL},
    {"dynatemp_range", "0 negative", NULL},
    {"generation_prompt", "", NULL},
    {"grammar_lazy", "false", NULL},
    {"grammar_triggers", "", NULL},
    {"image_data", "", "use multimodal_data"},
    {"input_extra", "", NULL},
    {"input_prefix", "", NULL},
    {"input_suffix", "", NULL},
    {"lora", "", NULL},
    {"min_keep", "0 1", NULL},
    {"mirostat", "0", NULL},
    {"n_indent", "0", NULL},
    {"parse_tool_calls", "true", NULL},
    {"post_sampling_probs", "false", NULL},
    {"preserved_tokens", "", NULL},
    {"reasoning_budget_end_tag", "</think>", NULL},
    {"reasoning_budget_end_tags", "</think>", NULL},
    {"reasoning_budget_start_tag", "<think>", NULL},
    {"reasoning_format", "none auto deepseek deepseek-legacy", NULL},
    {"response_fields", "", NULL},
    {"system_prompt", "", "send a system message"},
    {"t_max_predict_ms", "0 negative", "use max_tokens"},
    {"tfs_z", "1", NULL},

    /* vLLM */
    {"allowed_token_ids", "", USE_BIAS},
    {"bad_words", "", USE_BIAS},
    {"chat_template", "", "use the server's --chat-template-file"},
    {"documents", "", "put them in a message"},
    {"guided_regex", "", USE_GRAMMAR},
    {"guided_whitespace_pattern", "", NULL},
    {"include_stop_str_in_output", "false", NULL},
    {"length_penalty", "1", NULL},
    {"logits_processors", "", NULL},
    {"logprob_token_ids", "", "use top_logprobs"},
    {"media_io_kwargs", "{}", NULL},
    {"mm_processor_kwargs", "{}", NULL},
    {"prompt_embeds", "", NULL},
    {"prompt_logprobs", "", NULL},
    {"repetition_detection", "{}", NULL},
    {"return_prompt_text", "false", "use /apply-template"},
    {"return_token_ids", "false", "use logprobs"},
    {"return_tokens_as_token_ids", "false", NULL},
    {"skip_special_tokens", "true", NULL},
    {"structural_tag", "", USE_GRAMMAR},
    {"structured_outputs.disable_additional_properties", "false", NULL},
    {"structured_outputs.disable_any_whitespace", "false", NULL},
    {"structured_outputs.regex", "", USE_GRAMMAR},
    {"structured_outputs.structural_tag", "", USE_GRAMMAR},
    {"structured_outputs.whitespace_pattern", "", NULL},
    {"truncate_prompt_tokens", "", "this server never shortens a prompt"},
    {"use_beam_search", "false", NULL},
    {"vllm_xargs", "{}", NULL},
    {"watermarking", "false", NULL},
};

static bool is_neutral(const json_t *value, const char *neutral)
{
    if (json_is_array(value)) {
        for (size_t i = 0; i < json_array_size(value); i++)
            if (!is_neutral(json_array_get(value, i), neutral))
                return false;
        return true;
    }
    if (json_is_string(value))
        return !json_string_length(value) || word_is_among(json_span(value), neutral);
    char number[32];
    snprintf(number, sizeof number, "%.17g", json_number_value(value));
    const char *word = json_is_boolean(value)         ? (json_is_true(value) ? "true" : "false")
                       : json_number_value(value) < 0 ? "negative"
                       : json_is_number(value)        ? number
                       : json_object_size(value)      ? ""
                                                      : "{}";
    return word_is_among(span_of(word), neutral);
}

int refuse_fields(const json_t *object, const struct refusal *table, size_t count,
                  struct trit_error *err)
{
    for (const struct refusal *r = table; r < table + count; r++) {
        const json_t *value = field_get(object, r->path);
        if (value && !is_neutral(value, r->neutral))
            return fail(err, TRIT_E_ARGUMENT, "%s: %s not supported; %s", r->path,
                        *r->neutral ? "this value is" : "is",
                        r->advice ? r->advice : "leave it out");
    }
    return 0;
}

int refuse_common_fields(const json_t *body, struct trit_error *err)
{
    return refuse_fields(body, COMMON, COUNT_OF(COMMON), err);
}
