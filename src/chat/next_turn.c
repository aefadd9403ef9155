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

/* Whether reasoning will still be sent after the next query. Some clients send it only within a
 * tool loop, so the replies before the last query tell best. Without any sign the answer is no,
 * because the cache has the reply with its reasoning already. */
static bool keeps_reasoning(const struct conversation *c)
{
    size_t end = c->count;
    while (end && !turn_is_query(&c->turns[end - 1]))
        end--;
    while (end && c->turns[end - 1].role != ROLE_ASSISTANT)
        end--;
    return has_reasoning(c->turns, end ? end : c->count);
}

bool next_turn_may_differ(const struct next_turn *n, const struct chat_job *job, bool calls)
{
    const struct chat_request *r = job->request;
    const struct conversation *c = &r->conversation;
    if (n->failed || r->prompt || r->no_cache || r->n > 1 || job->continued.size)
        return false;
    return !calls || (n->reply.reasoning.text.size && !has_reasoning(c->turns, c->count));
}

/* Rendering */

/* Fills `turns`, which borrow all that they hold, and returns their number. The last one stands for
 * the client's next message. */
static size_t list_turns(struct turn *turns, const struct next_turn *n,
                         const struct conversation *c, bool calls)
{
    size_t count = c->count;
    for (size_t i = 0; i < count; i++)
        turns[i] = c->turns[i];
    turns[count] = n->reply;
    turns[count].role = ROLE_ASSISTANT;
    turns[count].calls = calls ? n->reply.calls : NULL;
    count += calls || n->reply.content.text.size;
    for (size_t i = keeps_reasoning(c) ? count : 0; i < count; i++)
        turns[i].reasoning = (struct content){0};
    turns[count] = (struct turn){.role = calls ? ROLE_TOOL : ROLE_USER};
    return count + 1;
}

/* The prompt stops before the stand-in. The reply gets a mark, in case the client changes it. */
static void submit(const struct chat_job *next, struct engine_request *request)
{
    const struct token_list *tokens = &next->prompt.tokens;
    const size_t reply = turns_back(next->model.tokenizer, tokens, tokens->count, 2);
    const struct trit_prompt prompt = {
        .tokens = tokens->ids,
        .count = turns_back(next->model.tokenizer, tokens, tokens->count, 1),
        .marks = &reply,
        .n_marks = 1,
        .images = next->images.shown,
        .n_images = next->images.n_shown,
    };
    engine_request_compute_ahead(request, &prompt);
}

void next_turn_compute(const struct next_turn *n, const struct chat_job *job, bool calls,
                       struct engine_request *request)
{
    const struct conversation *c = &job->request->conversation;
    struct turn *turns = calloc(c->count + 2, sizeof *turns);
    if (!turns)
        return;
    struct chat_request asked = *job->request;
    asked.conversation = (struct conversation){turns, list_turns(turns, n, c, calls), 0};
    asked.no_reply = true;
    struct chat_job next = {.request = &asked, .model = job->model, .defaults = job->defaults};
    if (!chat_job_render_like(&next, job, NULL))
        submit(&next, request);
    chat_job_free(&next);
    free(turns);
}
