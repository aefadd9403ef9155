/* The second half of a job: how its reply is generated. */
#include "chat/job.h"

#include <stdlib.h>

#include "chat/notices.h"

void chat_job_free(struct chat_job *job)
{
    chat_prompt_free(&job->prompt);
    prompt_images_free(&job->images);
    bytes_free(&job->continued);
    json_decref(job->notices);
    grammar_free(job->grammar);
    grammar_free(job->call_grammar);
    *job = (struct chat_job){0};
}

/* Sampling and limits */

struct sampling chat_model_sampling(const struct chat_model *model,
                                    const struct chat_defaults *defaults, bool thinks)
{
    struct sampling s = model->sampling;
    sampling_override(&s, thinks ? model->presets.thinking : model->presets.non_thinking);
    sampling_override(&s, &model->defaults.sampling);
    sampling_override(&s, &defaults->sampling);
    if (defaults->dry_breakers) {
        s.dry_breakers = defaults->dry_breakers;
        s.n_dry_breakers = defaults->n_dry_breakers;
    }
    return s;
}

static int check_token(const struct chat_job *job, int32_t token, const char *key,
                       struct trit_error *err)
{
    if (token >= 0 && (size_t)token < job->model.vocabulary)
        return 0;
    return fail(err, TRIT_E_ARGUMENT, "%s: %d is not in the vocabulary of %zu", key, token,
                job->model.vocabulary);
}

static int choose_sampling(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    struct sampling *s = &job->options.sampling;
    *s = chat_model_sampling(&job->model, &job->defaults, job->prompt.thinks);
    sampling_override(s, &r->sampling);
    const struct number seed =
        number_first(job->defaults.sampling.seed, job->model.defaults.sampling.seed);
    s->seed = seed_or_random(number_first(r->sampling.seed, seed));
    s->biases = r->biases;
    s->n_biases = r->n_biases;
    if (r->dry_breakers) {
        s->dry_breakers = r->dry_breakers;
        s->n_dry_breakers = r->n_dry_breakers;
    }
    int rc = 0;
    for (size_t i = 0; !rc && i < r->n_biases; i++)
        rc = check_token(job, r->biases[i].token, "logit_bias", err);
    return rc ? rc : sampling_check(s, err);
}

static int choose_limits(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    struct generate_options *o = &job->options;
    if (!job->n_tokens)
        return fail(err, TRIT_E_ARGUMENT, "prompt: is empty");
    if (job->n_tokens >= job->model.context)
        return fail(err, TRIT_E_CONTEXT,
                    "the prompt is too long: %zu tokens leave no room in a context of %zu",
                    job->n_tokens, job->model.context);
    const struct number usual =
        number_first(job->defaults.max_tokens, job->model.defaults.max_tokens);
    o->max_tokens = min_size(token_limit(number_first(r->max_tokens, usual), GENERATE_UNLIMITED),
                             token_limit(job->defaults.max_tokens, GENERATE_UNLIMITED));
    if (r->min_tokens > o->max_tokens)
        return fail(err, TRIT_E_ARGUMENT, "min_tokens: is more than the %zu that a reply may have",
                    o->max_tokens);
    o->min_tokens = r->min_tokens;
    o->thinking_budget = thinking_plan_of(r->thinking, r->thinking_budget, &job->defaults).budget;
    o->closing_sentence = r->budget_message ? r->budget_message : job->defaults.budget_message;
    o->ignore_eos = r->ignore_eos;
    o->stop_token_ids = r->stop_token_ids.ids;
    o->n_stop_token_ids = r->stop_token_ids.count;
    int rc = 0;
    for (size_t i = 0; !rc && i < r->stop_token_ids.count; i++)
        rc = check_token(job, r->stop_token_ids.ids[i], "stop_token_ids", err);
    return rc;
}

void chat_job_limit_context(struct chat_job *job, size_t tokens)
{
    size_t room = tokens - min_size(tokens, job->n_tokens);
    if (tokens < job->model.context && room < job->options.max_tokens) {
        job->options.max_tokens = room;
        job->limited_by_context = true;
    }
}

/* Grammars */

static int compile_calls(struct chat_job *job, bool optional, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    struct grammar_tool *tools = calloc(json_array_size(r->tools) + 1, sizeof *tools);
    if (!tools)
        return fail_nomem(err);
    struct grammar_calls calls = {
        .tools = tools,
        .xml = job->model.call_format == CALL_FORMAT_XML,
        .parallel = !job->options.reply.tools.single_call,
        .optional = optional,
    };
    for (size_t i = 0; i < json_array_size(r->tools); i++) {
        const json_t *function = json_object_get(json_array_get(r->tools, i), "function");
        const char *name = json_string_value(json_object_get(function, "name"));
        if (name && (!r->forced_tool || !strcmp(name, r->forced_tool)))
            tools[calls.n_tools++] = (struct grammar_tool){
                .name = name,
                .parameters = json_object_get(function, "parameters"),
                .strict = json_object_get(r->strict_tools, name) != NULL,
            };
    }
    struct grammar **out = optional ? &job->call_grammar : &job->grammar;
    int rc = calls.n_tools ? grammar_for_calls(out, &calls, err)
                           : fail(err, TRIT_E_ARGUMENT, "tool_choice: there is no such tool");
    free(tools);
    return rc;
}

static int compile_answer(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    switch (r->format) {
    case OUTPUT_JSON_OBJECT:
        return grammar_for_object(&job->grammar, err);
    case OUTPUT_JSON_SCHEMA:
        return grammar_for_schema(&job->grammar, r->schema, r->strict_schema, err);
    case OUTPUT_GBNF:
        return grammar_for_gbnf(&job->grammar, r->gbnf, err);
    default:
        return 0;
    }
}

static int tell_of_gaps(struct chat_job *job, const struct grammar *g, struct trit_error *err)
{
    const char *warning = g ? grammar_warning(g) : NULL;
    return warning ? notices_add(&job->notices, "schema_not_enforced", warning, err) : 0;
}

static int compile_grammars(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    int rc = r->tool_policy == TOOLS_REQUIRED ? compile_calls(job, false, err)
                                              : compile_answer(job, err);
    if (!rc && r->tool_policy == TOOLS_AUTO && r->strict_tools)
        rc = compile_calls(job, true, err);
    if (!rc)
        rc = tell_of_gaps(job, job->grammar, err);
    return rc ? rc : tell_of_gaps(job, job->call_grammar, err);
}

/* The whole */

static struct reply_options reply_options_of(const struct chat_job *job)
{
    const struct chat_request *r = job->request;
    bool raw = r->prompt || job->continued.size;
    return (struct reply_options){
        .mode = raw                    ? REPLY_RAW
                : job->prompt.in_think ? REPLY_THINKING
                                       : REPLY_CHAT,
        .stop_strings = r->n_stop ? r->stop : job->model.defaults.stop,
        .n_stop_strings = r->n_stop ? r->n_stop : job->model.defaults.n_stop,
        .tools.declared = r->tool_policy == TOOLS_NONE ? NULL : r->tools,
        .tools.format = job->model.call_format,
        .tools.single_call = r->single_call || r->forced_tool,
    };
}

int chat_job_prepare(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    struct generate_options *o = &job->options;
    *o = generate_defaults();
    o->reply = reply_options_of(job);
    o->no_calls = r->tool_policy == TOOLS_NONE;
    o->may_call_instead =
        r->tool_policy == TOOLS_AUTO && json_array_size(r->tools) && !job->continued.size;
    o->logprobs = r->logprobs;
    o->top_logprobs = r->top_logprobs;
    int rc = choose_sampling(job, err);
    if (!rc)
        rc = choose_limits(job, err);
    return rc ? rc : compile_grammars(job, err);
}
