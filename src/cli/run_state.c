#include "cli/run_state.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "cli/reply_printer.h"
#include "cli/settings.h"
#include "engine/engine.h"
#include "hub/catalog.h"

/* Opening */

int run_state_clear(struct run_state *s, struct trit_error *err)
{
    conversation_cut(&s->request.conversation, 0);
    image_list_cut(&s->images, 0);
    s->n_shown = 0;
    if (!s->o->system)
        return 0;
    struct turn *system;
    int rc = utf8_check(span_of(s->o->system), "--system", err);
    if (!rc)
        rc = conversation_add(&s->request.conversation, ROLE_SYSTEM, &system, err);
    return rc ? rc : content_add_text(&system->content, span_of(s->o->system), err);
}

static int open_model(struct run_state *s, struct trit_error *err)
{
    int rc = load_model_with(&s->model, s->source.path, &s->sidecars, s->o, err);
    if (!rc)
        rc = local_chat_open(&s->chat, s->model, s->o->template_file, s->o->raw, err);
    s->chat.model.presets = catalog_presets(s->source.entry);
    s->chat.model.defaults = s->modelfile.defaults;
    return rc;
}

static void close_model(struct run_state *s)
{
    local_chat_close(&s->chat);
    trit_model_close(s->model);
    s->model = NULL;
}

int run_state_open(struct run_state *s, struct trit_error *err)
{
    int rc = run_state_clear(s, err);
    if (!rc)
        rc = load_resolve_with_layers(&s->source, s->o, err);
    if (!rc)
        rc = modelfile_read(&s->modelfile, s->source.path, &s->source.layers, err);
    if (!rc)
        rc = load_sidecars(&s->sidecars, s->source.path, s->o, err);
    if (!rc)
        rc = open_model(s, err);
    if (!rc)
        rc = settings_check(&s->request, s->model, err);
    return rc ? rc : image_files_add_given(&s->images, s->model, s->o, err);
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
    return rc ? rc : image_files_add(&s->images, path, s->model, s->o, err);
}

void run_state_close(struct run_state *s)
{
    close_model(s);
    chat_request_free(&s->request);
    bytes_free(&s->grammar_text);
    image_list_cut(&s->images, 0);
    sidecars_free(&s->sidecars);
    modelfile_free(&s->modelfile);
    free(s->source.path);
    *s = (struct run_state){0};
}

void run_state_announce(struct run_state *s)
{
    if (!s->announced)
        load_announce(s->model);
    s->announced = true;
}

/* One message and its reply */

static int add_new_images(const struct run_state *s, struct content *to, struct trit_error *err)
{
    int rc = 0;
    for (size_t i = s->n_shown; !rc && i < s->images.count; i++)
        rc = content_add_pixels(to, &s->images.items[i], err);
    return rc;
}

/* A raw prompt is asked only once. */
static int add_input(struct run_state *s, struct span text, struct trit_error *err)
{
    struct chat_request *r = &s->request;
    if (s->o->raw) {
        r->prompt = json_text(text.data, text.size);
        return r->prompt ? add_new_images(s, &r->attached, err) : fail_nomem(err);
    }
    struct turn *turn;
    int rc = conversation_add(&r->conversation, ROLE_USER, &turn, err);
    if (!rc)
        rc = add_new_images(s, &turn->content, err);
    return rc ? rc : content_add_text(&turn->content, text, err);
}

static int add_reply(struct conversation *c, const struct printed_reply *said,
                     struct trit_error *err)
{
    struct turn *turn;
    int rc = conversation_add(c, ROLE_ASSISTANT, &turn, err);
    if (!rc)
        rc = content_add_text(&turn->reasoning, bytes_span(&said->reasoning), err);
    return rc ? rc : content_add_text(&turn->content, bytes_span(&said->answer), err);
}

/* Fails with the cause, and with what the user can do about a context that is too short. */
static int fail_for_room(const struct run_state *s, const char *cause, struct trit_error *err)
{
    bool has_history = s->chatting && s->request.conversation.count > 2;
    bool could_grow = s->chat.model.context < engine_checkpoint(s->model)->hp.context;
    return fail(err, TRIT_E_CONTEXT, "%s; shorten the prompt%s%s", cause,
                has_history ? " or /clear the chat" : "", could_grow ? " or raise -c" : "");
}

static int prepare(const struct run_state *s, struct chat_job *job, struct trit_error *err)
{
    int rc = chat_job_render(job, err);
    if (!rc)
        rc = chat_job_prepare(job, err);
    if (rc != TRIT_E_CONTEXT)
        return rc;
    const struct trit_error cause = *err;
    return fail_for_room(s, cause.message, err);
}

static int print_reply(struct run_state *s, struct printed_reply *said, struct trit_error *err)
{
    struct chat_job job = {.request = &s->request, .model = s->chat.model};
    int rc = prepare(s, &job, err);
    if (!rc) {
        struct engine_submission submission = chat_job_submission(&job);
        /* If no other prompt will come, checkpoints would only take memory. A raw prompt is cached
         * whole, with its logits. */
        if (s->o->raw || (!s->chatting && !s->o->cache_dir))
            submission.prompt.stable = submission.prompt.opening = submission.prompt.n_marks = 0;
        run_state_announce(s);
        rc = reply_print(said, &s->chat, &job, &submission, err);
    }
    chat_job_free(&job);
    return rc;
}

int run_state_reply(struct run_state *s, struct span text, struct trit_error *err)
{
    struct conversation *c = &s->request.conversation;
    struct printed_reply said = {0};
    size_t before = c->count;
    int rc = add_input(s, text, err);
    if (!rc)
        rc = print_reply(s, &said, err);
    if (!rc)
        rc = add_reply(c, &said, err);
    if (rc) { /* The images go with their message. */
        conversation_cut(c, before);
        image_list_cut(&s->images, s->n_shown);
    }
    s->n_shown = s->images.count;
    bytes_free(&said.reasoning);
    bytes_free(&said.answer);
    if (!rc && said.outcome.ending == CHAT_ENDED_BY_CONTEXT)
        return fail_for_room(s, "the reply is cut short, since the context is full", err);
    if (!rc && said.outcome.ending == CHAT_ENDED_BY_LOOP)
        return fail(err, TRIT_E_FORMAT,
                    "the reply is cut short, since it became a loop; try --dry-multiplier 0.8");
    return rc;
}
