#include "engine/generate.h"

#include "engine/engine.h"
#include "engine/generation.h"

struct generate_options generate_defaults(void)
{
    return (struct generate_options){
        .sampling = sampling_defaults(),
        .max_tokens = GENERATE_UNLIMITED,
        .thinking_budget = GENERATE_UNLIMITED,
    };
}

struct generate_options generate_after(const struct chat_prompt *prompt)
{
    struct generate_options options = generate_defaults();
    options.prompt = prompt->tokens.ids;
    options.n_prompt = prompt->tokens.count;
    options.reply.mode = prompt->in_think ? REPLY_THINKING : REPLY_CHAT;
    return options;
}

/* The blocking call, for callers that do not use engine/request.h yet. */

struct listener {
    const struct generate_options *options;
    enum generate_verdict verdict;
};

static int pass_on(void *user, const struct generate_step *step, struct trit_error *err)
{
    struct listener *l = user;
    (void)err;
    const enum generate_verdict verdict =
        l->options->on_token ? l->options->on_token(l->options->user, step) : GENERATE_GO_ON;
    l->verdict = verdict > l->verdict ? verdict : l->verdict;
    return 0;
}

int generate(struct trit_session *session, const struct generate_options *options,
             struct generate_result *result, struct trit_error *err)
{
    const struct trit_model *model = session_model(session);
    const struct reply_setup setup = {.options = options,
                                      .tokenizer = engine_tokenizer(model),
                                      .vocabulary = trit_model_info(model)->vocabulary,
                                      .context = trit_model_info(model)->context,
                                      .prompt = options->prompt,
                                      .n_prompt = options->n_prompt,
                                      .position = trit_session_length(session),
                                      .constraint = options->constraint};
    struct listener listener = {options, GENERATE_GO_ON};
    struct generation *g = NULL;
    *result = (struct generate_result){0};
    if (!trit_session_logits(session))
        return fail(err, TRIT_E_ARGUMENT, "cannot generate: the session has no prompt");
    int rc = generation_new(&g, &setup, (struct token_sink){pass_on, &listener}, err);
    while (!rc) {
        struct step_outcome next;
        rc =
            generation_step(g, (struct logit_row){.all = trit_session_logits(session)}, &next, err);
        if (rc || next.kind == STEP_ENDED_REPLY)
            break;
        if (listener.verdict == GENERATE_CANCEL) {
            rc = generation_stop(g, FINISH_CANCELLED, err);
            break;
        }
        if (listener.verdict == GENERATE_END_THINKING)
            generation_end_thinking(g);
        rc = trit_session_append(session, next.tokens, next.count, NULL, err);
    }
    if (g)
        *result = *generation_result(g);
    generation_free(g);
    session_stream(session, false);
    return rc;
}
