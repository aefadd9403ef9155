/* The first half of a job: from the request to the tokens of its prompt. */
#include <stdlib.h>

#include "chat/job.h"
#include "chat/messages.h"

enum { USUAL_BYTES_PER_TOKEN = 4 };
enum { MIN_OPENING = 64 }; /* An opening of fewer tokens is not worth a checkpoint. */

#define TEMPLATE_ADVICE "the chat template must write " IMAGE_PAD " for each"

/* Raw prompts */

int token_from_json(const json_t *value, size_t vocabulary, const char *key, int32_t *out,
                    struct trit_error *err)
{
    json_int_t id = json_is_integer(value) ? json_integer_value(value) : -1;
    if (id < 0 || (uint64_t)id >= vocabulary)
        return fail(err, TRIT_E_ARGUMENT, "%s: a token id must be a whole number from 0 to %zu",
                    key, vocabulary - 1);
    *out = (int32_t)id;
    return 0;
}

/* Appends the text, with the template's placeholder for each marker. */
static void replace_markers(struct bytes *out, struct span rest)
{
    for (const char *at; (at = memmem(rest.data, rest.size, MEDIA_MARKER, strlen(MEDIA_MARKER)));) {
        size_t before = (size_t)(at - rest.data), taken = before + strlen(MEDIA_MARKER);
        bytes_append(out, rest.data, before);
        bytes_puts(out, "<|vision_start|>" IMAGE_PAD "<|vision_end|>");
        rest = (struct span){rest.data + taken, rest.size - taken};
    }
    bytes_append(out, rest.data, rest.size);
}

static int add_raw_text(struct chat_job *job, struct span text, struct trit_error *err)
{
    const struct tokenizer *tokenizer = job->model.tokenizer;
    struct token_list *tokens = &job->prompt.tokens;
    struct bytes placed = {0};
    if (job->images.n_given) {
        replace_markers(&placed, text);
        text = bytes_span(&placed);
    }
    int rc = placed.failed ? fail_nomem(err) : 0;
    if (!rc && !tokens->count && tokenizer_adds_bos(tokenizer))
        rc = token_list_push(tokens, tokenizer_bos(tokenizer), err);
    if (!rc)
        rc = tokenizer_encode(tokenizer, text, NULL, tokens, err);
    bytes_free(&placed);
    return rc;
}

static int add_raw_piece(struct chat_job *job, const json_t *piece, struct trit_error *err)
{
    if (json_is_string(piece))
        return add_raw_text(job, json_span(piece), err);
    int32_t id;
    int rc = token_from_json(piece, job->model.vocabulary, "prompt", &id, err);
    return rc ? rc : token_list_push(&job->prompt.tokens, id, err);
}

/* The checkpoint goes before the last token, so that the same prompt can be asked again. */
static int render_raw(struct chat_job *job, struct trit_error *err)
{
    const json_t *prompt = job->request->prompt;
    int rc = json_is_array(prompt) ? 0 : add_raw_piece(job, prompt, err);
    for (size_t i = 0; !rc && i < json_array_size(prompt); i++)
        rc = add_raw_piece(job, json_array_get(prompt, i), err);
    job->prompt.stable = max_size(job->prompt.tokens.count, 1) - 1;
    for (size_t i = 0; i < job->images.n_given; i++)
        prompt_images_show(&job->images, i);
    return rc;
}

/* Conversations */

static int error_recode(struct trit_error *err, enum trit_status status)
{
    if (err)
        err->status = status;
    return status;
}

static json_t *merged_variables(json_t *operators, json_t *requests)
{
    json_t *merged = operators ? json_shallow(operators) : json_object();
    if (!requests || !json_object_update(merged, requests))
        return merged;
    json_decref(merged);
    return NULL;
}

static int render_conversation(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    const struct chat *template = job->model.template;
    struct template_input input = {
        .tools = chat_request_listed_tools(r),
        .variables = merged_variables(job->defaults.variables, r->variables),
        .thinking = thinking_plan_of(r->thinking, r->thinking_budget, &job->defaults).effort,
        .add_generation_prompt = !r->no_reply,
    };
    struct span thought = span_of("");
    messages_for_template(&input, r, job->model.defaults.system, chat_habits(template),
                          &job->images, &job->continued, &thought);
    if (job->continued.size && !thought.size)
        input.thinking = THINKING_OFF;
    else if (thought.size && input.thinking <= THINKING_OFF) /* The block has to be left open. */
        input.thinking = THINKING_ON;
    int rc = input.messages && input.variables ? chat_render(template, &input, &job->prompt, err)
                                               : fail_nomem(err);
    json_decref(input.messages);
    json_decref(input.variables);
    free(input.own.items);
    if (rc) /* Whatever a template trips over came from the request, and a retry will not help. */
        return rc == TRIT_E_NOMEM ? rc : error_recode(err, TRIT_E_ARGUMENT);
    return job->continued.size
               ? chat_continue(template, thought, bytes_span(&job->continued), &job->prompt, err)
               : 0;
}

/* Either */

static int check_size(struct chat_job *job, struct trit_error *err)
{
    const size_t size = chat_request_text_bytes(job->request);
    if (!job->model.max_prompt_bytes || size <= job->model.max_prompt_bytes)
        return 0;
    job->n_tokens = size / USUAL_BYTES_PER_TOKEN;
    return fail(err, TRIT_E_CONTEXT, "the prompt has %zu bytes, and the context holds %zu tokens",
                size, job->model.context);
}

static const char *why_no_images(const struct chat_job *job)
{
    if (job->model.why_no_vision || job->request->prompt)
        return job->model.why_no_vision;
    return chat_habits(job->model.template)->hides_images ? "images: " TEMPLATE_ADVICE : NULL;
}

static int render_with_images(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    int rc = r->prompt ? render_raw(job, err) : render_conversation(job, err);
    if (!rc)
        rc = prompt_images_place(
            &job->images, &job->prompt, job->model.tokenizer,
            r->prompt ? "write " MEDIA_MARKER " once for each" : TEMPLATE_ADVICE, err);
    job->n_tokens = job->prompt.tokens.count;
    return rc;
}

int chat_job_render(struct chat_job *job, struct trit_error *err)
{
    const struct chat_request *r = job->request;
    if (!r->prompt && !job->model.template)
        return fail(err, TRIT_E_ARGUMENT, "%s", job->model.why_no_template);
    int rc = check_size(job, err);
    if (!rc)
        rc = prompt_images_load(&job->images, r, job->loader, why_no_images(job), &job->notices,
                                err);
    return rc ? rc : render_with_images(job, err);
}

int chat_job_render_like(struct chat_job *job, const struct chat_job *rendered,
                         struct trit_error *err)
{
    const int rc = prompt_images_borrow(&job->images, &rendered->images, err);
    return rc ? rc : render_with_images(job, err);
}

struct trit_prompt chat_job_prompt(const struct chat_job *job)
{
    const struct chat_prompt *p = &job->prompt;
    return (struct trit_prompt){
        .tokens = p->tokens.ids,
        .count = p->tokens.count,
        .stable = p->stable,
        .opening = p->opening < MIN_OPENING ? 0 : p->opening,
        .marks = p->marks,
        .n_marks = p->n_marks,
        .images = job->images.shown,
        .n_images = job->images.n_shown,
    };
}
