#include "server/job.h"

void job_free(struct job *job)
{
    chat_job_free(&job->chat);
    album_free(&job->album);
}

int job_render(struct job *job, struct trit_error *err)
{
    const struct model_entry *m = job->model;
    const struct server_settings *s = job->models->settings;
    job->album.limits = &m->image_limits;
    job->chat = (struct chat_job){
        .request = &job->exchange->request.chat,
        .model = {m->tokenizer, m->chat, m->no_chat.message, m->call_format,
                  m->no_vision.status ? m->no_vision.message : NULL, m->checkpoint->hp.vocabulary,
                  m->context, m->sampling, catalog_presets(m->entry)},
        .defaults = {s->sampling, s->thinking, s->thinking_budget, s->max_tokens, s->budget_message,
                     s->variables},
        .loader = {album_load, &job->album},
    };
    return chat_job_render(&job->chat, err);
}

int job_prepare(struct job *job, struct trit_error *err)
{
    struct chat_job *c = &job->chat;
    const struct chat_request *r = c->request;
    int rc = chat_job_prepare(c, err);
    if (rc)
        return rc;
    size_t room = budget_room(job->models, job->model, c->images.n_shown);
    if (c->n_tokens >= room)
        return budget_refuse(job->models, job->model, c->n_tokens + 1, c->images.n_shown, err);
    if (r->logprobs)
        c->options.max_tokens =
            min_size(c->options.max_tokens, MAX_LOGPROBS / (r->n * (r->top_logprobs + 1)));
    chat_job_limit_context(c, room);
    return 0;
}
