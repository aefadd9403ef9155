#include "chat/next_turn.h"

#include <stdlib.h>

#include "chat/repair.h"
#include "text/turns.h"

/* Gathering the reply */

static void end_call(struct next_turn *n)
{
    json_t *arguments = json_text(n->call_arguments.data, n->call_arguments.size);
    n->failed |= !arguments || n->call_name.failed || n->call_arguments.failed ||
                 turn_add_call(&n->reply, NULL, bytes_span(&n->call_name).data, arguments, NULL);
    json_decref(arguments);
    bytes_free(&n->call_name);
    bytes_free(&n->call_arguments);
}

void next_turn_add(struct next_turn *n, enum part_kind kind, struct span text)
{
    struct bytes *const texts[] = {
        [PART_REASONING] = &n->reply.reasoning.text,
        [PART_ANSWER] = &n->reply.content.text,
        [PART_CALL_START] = &n->call_name,
        [PART_CALL_ARGUMENTS] = &n->call_arguments,
    };
    if (kind == PART_CALL_END) {
        end_call(n);
    } else {
        bytes_append(texts[kind], text.data, text.size);
        n->failed |= texts[kind]->failed;
    }
}

void next_turn_free(struct next_turn *n)
{
    content_free(&n->reply.content);
    content_free(&n->reply.reasoning);
    json_decref(n->reply.calls);
    bytes_free(&n->call_name);
    bytes_free(&n->call_arguments);
}

/* Guessing what the client does */

static bool has_reasoning(const struct turn *turns, size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (turns[i].reasoning.text.size)
            return true;
    return false;
}

/* Returns how many of the first turns reach to the last reply among them. */
static size_t through_last_reply(const struct turn *turns, size_t count)
{
    while (count && turns[count - 1].role != ROLE_ASSISTANT)
        count--;
    return count;
}

/* Whether reasoning will still be sent after the next query. Some clients send it only within a
 * tool loop, so the replies before the last query tell best. Without any sign the answer is no,
 * because the cache has the reply with its reasoning already. */
static bool keeps_reasoning(const struct conversation *c)
{
    size_t end = c->count;
    while (end && !turn_is_query(&c->turns[end - 1]))
        end--;
    end = through_last_reply(c->turns, end);
    return has_reasoning(c->turns, end ? end : c->count);
}

bool next_turn_may_differ(const struct next_turn *n, const struct chat_job *job, bool calls)
{
    const struct chat_request *r = job->request;
    const struct conversation *c = &r->conversation;
    if (n->failed || r->prompt || r->no_cache || r->n > 1 || job->continued.size)
        return false;
    /* Within a tool loop, templates write a reply as it was made, if they get all of it. */
    const size_t earlier = through_last_reply(c->turns, c->count);
    return !calls || (n->reply.reasoning.text.size && earlier && !has_reasoning(c->turns, earlier));
}

/* Rendering */

/* The turns have room for one more, and borrow all that they hold. */
static void add_reply(struct conversation *c, const struct next_turn *n, bool calls)
{
    const bool keeps = keeps_reasoning(c);
    struct turn *reply = &c->turns[c->count];
    *reply = n->reply;
    reply->role = ROLE_ASSISTANT;
    reply->calls = calls ? reply->calls : NULL;
    c->count += calls || reply->content.text.size;
    for (size_t i = 0; !keeps && i < c->count; i++)
        c->turns[i].reasoning = (struct content){0};
}

/* The prompt stops before the empty message that stands for the client's. The reply gets a mark, in
 * case the client changes it. */
static void cut(struct next_prompt *p)
{
    const struct tokenizer *tokenizer = p->job.model.tokenizer;
    const struct token_list *tokens = &p->job.prompt.tokens;
    p->last_turn = turns_back(tokenizer, tokens, tokens->count, 2);
    p->prompt = (struct trit_prompt){
        .tokens = tokens->ids,
        .count = turns_back(tokenizer, tokens, tokens->count, 1),
        .marks = &p->last_turn,
        .n_marks = 1,
        .images = p->job.images.shown,
        .n_images = p->job.images.n_shown,
    };
}

int next_prompt_render(struct next_prompt *p, const struct chat_job *job, const struct next_turn *n,
                       bool calls, struct trit_error *err)
{
    const struct conversation *sent = &job->request->conversation;
    struct conversation *c = &p->request.conversation;
    p->request = *job->request;
    p->request.no_reply = true;
    *c = (struct conversation){.turns = calloc(sent->count + 2, sizeof *c->turns)};
    if (!c->turns)
        return fail_nomem(err);
    for (; c->count < sent->count; c->count++)
        c->turns[c->count] = sent->turns[c->count];
    if (n)
        add_reply(c, n, calls);
    c->turns[c->count++] = (struct turn){.role = calls ? ROLE_TOOL : ROLE_USER};
    p->job =
        (struct chat_job){.request = &p->request, .model = job->model, .defaults = job->defaults};
    const int rc = chat_job_render_like(&p->job, job, err);
    if (!rc)
        cut(p);
    return rc;
}

void next_prompt_free(struct next_prompt *p)
{
    chat_job_free(&p->job);
    free(p->request.conversation.turns);
}
