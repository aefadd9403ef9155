#include "cli/run_state.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/os/os.h"
#include "base/utf8.h"
#include "cli/settings.h"
#include "engine/engine.h"
#include "image/prompt.h"

/* One message and its reply. */
struct turn {
    struct chat_prompt prompt;
    size_t reused;
    double prefill_seconds;
    struct generate_result result;
    struct draft_counts drafts;
    struct bytes reasoning, answer;
    struct trit_error output; /* why standard output failed, if it did */
};

/* Opening */

int run_state_check_options(const struct options *o, struct trit_error *err)
{
    if (o->raw && (o->system || o->template_file || o->think > THINK_OFF))
        return fail(err, TRIT_E_ARGUMENT,
                    "--raw: there is no template for --system, --think or --chat-template-file");
    for (size_t i = 0; i < o->stop.count; i++)
        if (!*o->stop.items[i])
            return fail(err, TRIT_E_ARGUMENT, "--stop: the text is empty");
    int rc = 0;
    struct logit_bias unused;
    for (size_t i = 0; !rc && i < o->logit_bias.count; i++)
        rc = settings_parse_bias(&unused, o->logit_bias.items[i], err);
    return rc;
}

static int read_biases(struct run_state *s, struct trit_error *err)
{
    const struct texts *texts = &s->o->logit_bias;
    size_t vocabulary = trit_model_info(s->model)->vocabulary;
    s->biases = calloc(texts->count + 1, sizeof *s->biases);
    int rc = s->biases ? 0 : fail_nomem(err);
    for (size_t i = 0; !rc && i < texts->count; i++) {
        rc = settings_parse_bias(&s->biases[i], texts->items[i], err);
        if (!rc && (size_t)s->biases[i].token >= vocabulary)
            rc = fail(err, TRIT_E_ARGUMENT, "--logit-bias: %d is not in the vocabulary of %zu",
                      s->biases[i].token, vocabulary);
    }
    return rc;
}

/* Both texts are valid UTF-8. */
static int add_message(struct run_state *s, const char *role, struct span content,
                       struct span reasoning, struct trit_error *err)
{
    json_t *message = json_pack("{s:s,s:s%}", "role", role, "content", content.data, content.size);
    if (json_array_append_new(s->messages, message))
        return fail_nomem(err);
    if (reasoning.size && json_object_set_new(message, "reasoning_content",
                                              json_stringn(reasoning.data, reasoning.size)))
        return fail_nomem(err);
    return 0;
}

int run_state_clear(struct run_state *s, struct trit_error *err)
{
    json_array_clear(s->messages);
    gallery_cut(&s->gallery, 0);
    s->n_shown = 0;
    if (!s->o->system)
        return 0;
    struct span text = {s->o->system, strlen(s->o->system)};
    int rc = utf8_check(text, "--system", err);
    return rc ? rc : add_message(s, "system", text, (struct span){0}, err);
}

static int open_model(struct run_state *s, struct trit_error *err)
{
    int rc = load_model_with(&s->model, s->source.path, &s->sidecars, s->o, err);
    if (!rc && !s->o->raw)
        rc = chat_open(&s->chat, engine_tokenizer(s->model), s->o->template_file, err);
    return rc ? rc : trit_session_new(&s->session, s->model, err);
}

static void close_model(struct run_state *s)
{
    trit_session_free(s->session);
    chat_close(s->chat);
    trit_model_close(s->model);
    s->session = NULL;
    s->chat = NULL;
    s->model = NULL;
}

int run_state_open(struct run_state *s, const struct options *o, struct trit_error *err)
{
    *s = (struct run_state){
        .o = o,
        .messages = json_array(),
        .sampling = sampling_defaults(),
        .think = o->think,
        .budget = o->reasoning_budget,
    };
    int rc = s->messages ? run_state_clear(s, err) : fail_nomem(err);
    if (!rc)
        rc = load_resolve(&s->source, o->model, err);
    if (!rc)
        rc = load_sidecars(&s->sidecars, s->source.path, o, err);
    if (!rc)
        rc = open_model(s, err);
    if (!rc)
        rc = sampling_from_checkpoint(&s->sampling, engine_checkpoint(s->model), err);
    if (!rc)
        rc = read_biases(s, err);
    return rc ? rc : gallery_add_given(&s->gallery, s->model, o, err);
}

/* A tower that has only now been downloaded takes a model that is opened with it. */
int run_state_attach(struct run_state *s, const char *path, struct trit_error *err)
{
    int rc = 0;
    if (s->sidecars.remote_mmproj && !(rc = load_tower(&s->sidecars, err))) {
        close_model(s);
        if ((rc = open_model(s, err)))
            close_model(s);
    }
    return rc ? rc : gallery_add(&s->gallery, path, s->model, s->o, err);
}

void run_state_close(struct run_state *s)
{
    close_model(s);
    gallery_cut(&s->gallery, 0);
    sidecars_free(&s->sidecars);
    json_decref(s->messages);
    free(s->biases);
    free(s->source.path);
    *s = (struct run_state){0};
}

void run_state_announce(struct run_state *s)
{
    if (!s->announced)
        load_announce(s->model);
    s->announced = true;
}

/* The prompt */

static int raw_prompt(const struct run_state *s, struct span text, struct token_list *out,
                      struct trit_error *err)
{
    const struct tokenizer *tokenizer = engine_tokenizer(s->model);
    int rc = 0;
    if (tokenizer_adds_bos(tokenizer))
        rc = token_list_push(out, tokenizer_bos(tokenizer), err);
    return rc ? rc : tokenizer_encode(tokenizer, text, NULL, out, err);
}

/* The new images go before the text of the last message, as parts that the template knows. */
static int add_image_parts(struct run_state *s, struct trit_error *err)
{
    json_t *message = json_array_get(s->messages, json_array_size(s->messages) - 1);
    json_t *parts = json_array();
    bool failed = false;
    for (size_t i = s->n_shown; i < s->gallery.count; i++)
        failed |= json_array_append_new(parts, json_pack("{ss}", "type", "image"));
    failed |= json_array_append_new(
        parts, json_pack("{sssO}", "type", "text", "text", json_object_get(message, "content")));
    failed |= json_object_set_new(message, "content", parts);
    return failed ? fail_nomem(err) : 0;
}

static int templated_prompt(struct run_state *s, struct span text, struct chat_prompt *out,
                            struct trit_error *err)
{
    struct template_input request = {
        .messages = s->messages,
        .thinking = settings_thinking(s),
        .add_generation_prompt = true,
    };
    int rc = add_message(s, "user", text, (struct span){0}, err);
    if (!rc && s->gallery.count > s->n_shown)
        rc = add_image_parts(s, err);
    return rc ? rc : chat_render(s->chat, &request, out, err);
}

static int check_room(const struct run_state *s, size_t count, struct trit_error *err)
{
    size_t context = trit_model_info(s->model)->context;
    if (count < context)
        return 0;
    bool has_history = json_array_size(s->messages) > 2;
    bool could_grow = context < engine_checkpoint(s->model)->hp.context;
    return fail(err, TRIT_E_CONTEXT,
                "the prompt is too long: %zu tokens leave no room in a context of %zu; "
                "shorten it%s%s",
                count, context, has_history ? " or /clear the chat" : "",
                could_grow ? " or raise -c" : "");
}

static int prefill(struct run_state *s, struct turn *t, struct trit_error *err)
{
    struct progress_bar bar = {.label = "reading", .unit = PROGRESS_TOKENS};
    struct trit_prompt prompt = prompt_of(&t->prompt, s->gallery.images, s->gallery.count);
    if (!s->chatting && !s->o->cache_dir) /* no other prompt will come */
        prompt.stable = prompt.opening = prompt.n_marks = 0;
    prompt.progress = progress_bar_callback(&bar);
    double start = clock_seconds();
    int rc = trit_session_prefill(s->session, &prompt, &t->reused, err);
    t->prefill_seconds = clock_seconds() - start;
    progress_bar_end(&bar);
    return rc;
}

/* The reply */

static void end_line(FILE *stream, const struct bytes *written)
{
    if (written->size && written->data[written->size - 1] != '\n')
        fputc('\n', stream);
}

static void write_part(struct turn *t, const struct reply_part *part)
{
    bool reasoning = part->kind == PART_REASONING;
    if (!reasoning && !t->answer.size && t->reasoning.size) {
        end_line(stderr, &t->reasoning);
        fputc('\n', stderr);
    }
    cli_write(reasoning ? stderr : stdout, part->text, reasoning);
    bytes_append(reasoning ? &t->reasoning : &t->answer, part->text.data, part->text.size);
}

static enum generate_verdict on_token(void *user, const struct generate_step *step)
{
    struct turn *t = user;
    if (t->output.status || cli_interrupted())
        return GENERATE_CANCEL;
    for (size_t i = 0; i < step->delta.count; i++)
        write_part(t, &step->delta.parts[i]);
    return cli_flush(&t->output) ? GENERATE_CANCEL : GENERATE_GO_ON;
}

static int stream_reply(struct run_state *s, struct turn *t, struct trit_error *err)
{
    struct generate_options options = settings_for(s, &t->prompt);
    options.on_token = on_token;
    options.user = t;
    const struct draft_counts before = session_drafts(s->session);
    int rc = generate(s->session, &options, &t->result, err);
    t->drafts.drafted = session_drafts(s->session).drafted - before.drafted;
    t->drafts.accepted = session_drafts(s->session).accepted - before.accepted;
    if (t->answer.size)
        end_line(stdout, &t->answer);
    else
        end_line(stderr, &t->reasoning);
    if (t->output.status || cli_flush(&t->output)) {
        *err = t->output;
        return TRIT_E_IO;
    }
    return !rc && (t->answer.failed || t->reasoning.failed) ? fail_nomem(err) : rc;
}

static double rate(size_t tokens, double seconds)
{
    return seconds > 0 ? (double)tokens / seconds : 0;
}

static void print_timings(const struct turn *t)
{
    static const char *const endings[] = {
        [FINISH_STOP_TOKEN] = "",
        [FINISH_STOP_STRING] = "",
        [FINISH_MAX_TOKENS] = " (cut at -n)",
        [FINISH_CONTEXT_FULL] = " (the context is full)",
        [FINISH_CANCELLED] = " (stopped)",
        [FINISH_LOOP] = " (stopped: the reply kept repeating itself)",
    };
    const struct generate_result *r = &t->result;
    size_t count = t->prompt.tokens.count;
    if (r->thought_cut == THOUGHT_CUT_BY_LOOP)
        cli_note("the thinking was ended because it kept repeating itself");
    char drafts[64] = "";
    if (t->drafts.drafted)
        snprintf(drafts, sizeof drafts, "; %zu of %zu drafts accepted", (size_t)t->drafts.accepted,
                 (size_t)t->drafts.drafted);
    cli_note("%zu token%s%s, %.1f tok/s; prompt of %zu, %zu reused, %.1f tok/s%s", r->tokens,
             r->tokens == 1 ? "" : "s", endings[r->finish], rate(r->evaluated, r->seconds), count,
             t->reused, rate(count - t->reused, t->prefill_seconds), drafts);
}

int run_state_reply(struct run_state *s, struct span text, struct trit_error *err)
{
    struct turn t = {0};
    size_t before = json_array_size(s->messages);
    int rc = s->chat ? templated_prompt(s, text, &t.prompt, err)
                     : raw_prompt(s, text, &t.prompt.tokens, err);
    if (!rc)
        rc = prompt_expand(&t.prompt, engine_tokenizer(s->model), s->gallery.images,
                           s->gallery.count, err);
    if (!rc)
        rc = check_room(s, t.prompt.tokens.count, err);
    if (!rc) {
        run_state_announce(s);
        rc = prefill(s, &t, err);
    }
    if (!rc)
        rc = stream_reply(s, &t, err);
    if (!rc) {
        print_timings(&t);
        rc = add_message(s, "assistant", bytes_span(&t.answer), bytes_span(&t.reasoning), err);
    }
    while (rc && json_array_size(s->messages) > before)
        json_array_remove(s->messages, before);
    if (rc) /* the images go with their message */
        gallery_cut(&s->gallery, s->n_shown);
    s->n_shown = s->gallery.count;
    chat_prompt_free(&t.prompt);
    bytes_free(&t.reasoning);
    bytes_free(&t.answer);
    return rc;
}
