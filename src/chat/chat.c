/* The public chat: from a conversation to a prompt, and from the prompt to a reply. */
#include <stdlib.h>

#include "chat/input.h"
#include "chat/transcript.h"
#include "engine/engine.h"
#include "image/prompt.h"

struct trit_chat {
    struct trit_model *model;
    struct trit_session *session;
    struct chat *template;
    enum call_format call_format;
    struct sampling recommended;
};

/* What one reply holds while it is made. */
struct turn {
    struct input input;
    struct chat_prompt prompt;
    struct grammar *grammar;
    struct generate_options options;
};

static const enum thinking EFFORTS[] = {
    [TRIT_THINK_DEFAULT] = THINKING_DEFAULT, [TRIT_THINK_OFF] = THINKING_OFF,
    [TRIT_THINK_LOW] = THINKING_LOW,         [TRIT_THINK_MEDIUM] = THINKING_MEDIUM,
    [TRIT_THINK_HIGH] = THINKING_HIGH,
};

int trit_image_load(struct trit_image *out, const struct trit_model *model, const void *file,
                    size_t size, size_t max_tokens, struct trit_error *err)
{
    struct vision_info tower;
    *out = (struct trit_image){0};
    int rc = engine_vision(model, &tower, err);
    if (rc)
        return rc;
    const struct image_limits limits = {tower.min_pixels, tower.max_pixels, max_tokens};
    return image_load(out, (struct span){file, size}, &limits, err);
}

void trit_image_free(struct trit_image *image)
{
    if (image)
        image_free(image);
}

int trit_chat_new(struct trit_chat **out, struct trit_model *model, const char *template_path,
                  struct trit_error *err)
{
    struct trit_chat *c = calloc(1, sizeof *c);
    if (!c)
        return fail_nomem(err);
    c->model = model;
    c->recommended = sampling_defaults();
    int rc = sampling_from_checkpoint(&c->recommended, engine_checkpoint(model), err);
    if (!rc)
        rc = chat_open(&c->template, engine_tokenizer(model), template_path, err);
    if (!rc)
        rc = call_format_detect(c->template, NULL, &c->call_format, err);
    if (!rc)
        rc = trit_session_new(&c->session, model, err);
    if (rc) {
        trit_chat_free(c);
        return rc;
    }
    *out = c;
    return 0;
}

void trit_chat_free(struct trit_chat *chat)
{
    if (!chat)
        return;
    trit_session_free(chat->session);
    chat_close(chat->template);
    free(chat);
}

static int render(const struct trit_chat *c, enum thinking effort, struct turn *t,
                  struct trit_error *err)
{
    const struct input *in = &t->input;
    const struct template_input request = {
        .messages = in->messages,
        .tools = in->tools,
        .thinking = effort,
        .add_generation_prompt = true,
    };
    int rc = chat_render(c->template, &request, &t->prompt, err);
    if (!rc)
        rc = prompt_expand(&t->prompt, engine_tokenizer(c->model), in->images, in->n_images, err);
    size_t count = t->prompt.tokens.count, context = trit_model_info(c->model)->context;
    if (!rc && count >= context)
        rc = fail(err, TRIT_E_CONTEXT,
                  "the conversation is too long: %zu tokens leave no room in a context of %zu",
                  count, context);
    return rc;
}

static struct sampling sampling_of(const struct trit_chat *c, const struct trit_request *r)
{
    struct sampling s = c->recommended;
    s.seed = r->seed;
    const struct trit_sampling *given = r->sampling;
    if (given) {
        s.temperature = given->temperature;
        s.top_k = given->top_k;
        s.top_p = given->top_p == 0 ? 1 : given->top_p;
        s.min_p = given->min_p;
        s.repeat_penalty = given->repeat_penalty == 0 ? 1 : given->repeat_penalty;
        s.presence_penalty = given->presence_penalty;
        s.frequency_penalty = given->frequency_penalty;
    }
    return s;
}

static int prepare(const struct trit_chat *c, const struct trit_request *r, struct turn *t,
                   struct trit_error *err)
{
    if ((size_t)r->thinking >= COUNT_OF(EFFORTS))
        return fail(err, TRIT_E_ARGUMENT, "thinking: %d is not a level", (int)r->thinking);
    int rc = input_read(&t->input, r, c->model, err);
    if (!rc)
        rc = render(c, EFFORTS[r->thinking], t, err);
    if (rc)
        return rc;

    struct generate_options *o = &t->options;
    *o = generate_after(&t->prompt);
    o->sampling = sampling_of(c, r);
    o->max_tokens = r->max_tokens ? r->max_tokens : GENERATE_UNLIMITED;
    o->thinking_budget = generate_thinking_budget(EFFORTS[r->thinking]);
    o->reply.stop_strings = r->stop;
    o->reply.n_stop_strings = r->n_stop;
    o->reply.tools = (struct tools){.declared = t->input.tools, .format = c->call_format};
    o->may_call_instead = r->n_tools > 0;
    rc = sampling_check(&o->sampling, err);
    if (!rc && t->input.schema)
        rc = grammar_for_schema(&t->grammar, t->input.schema, true, err);
    return !rc && t->grammar ? engine_matcher(c->model, t->grammar, &o->constraint, err) : rc;
}

static int run(struct trit_chat *c, const struct trit_request *r, struct turn *t,
               struct transcript *said, struct trit_error *err)
{
    struct trit_prompt prompt = prompt_of(&t->prompt, t->input.images, t->input.n_images);
    prompt.progress = r->progress;
    said->stream = r->stream;
    said->reply.prompt_tokens = prompt.count;
    session_stream(c->session, true);
    int rc = trit_session_prefill(c->session, &prompt, &said->reply.reused_tokens, err);
    if (rc) {
        session_stream(c->session, false);
        return rc;
    }
    struct generate_result result;
    t->options.on_token = transcript_take;
    t->options.user = said;
    rc = generate(c->session, &t->options, &result, err);
    return rc ? rc : transcript_finish(said, &result, err);
}

int trit_chat_reply(struct trit_chat *chat, const struct trit_request *request,
                    struct trit_reply **out, struct trit_error *err)
{
    struct turn t = {0};
    struct transcript *said = calloc(1, sizeof *said);
    if (!said)
        return fail_nomem(err);
    int rc = prepare(chat, request, &t, err);
    if (!rc)
        rc = run(chat, request, &t, said, err);
    matcher_free(t.options.constraint);
    grammar_free(t.grammar);
    chat_prompt_free(&t.prompt);
    input_free(&t.input);
    if (rc)
        trit_reply_free(&said->reply);
    else
        *out = &said->reply;
    return rc;
}
