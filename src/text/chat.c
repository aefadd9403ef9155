#include "text/chat.h"

#include <stdlib.h>
#include <string.h>

#include "base/file.h"
#include "text/habits.h"
#include "text/tags.h"
#include "text/turns.h"

const struct template_habits *chat_habits(const struct chat *chat)
{
    return &chat->habits;
}

/* Opening */

static int compile(struct chat *chat, struct span source, struct trit_error *err)
{
    if (!source.size)
        return fail(err, TRIT_E_FORMAT, "%s: is empty", chat->name.data);
    chat->top_effort = memmem(source.data, source.size, "xhigh", 5) ? "xhigh" : "high";
    int rc = jinja_compile(&chat->jinja, source, err);
    if (rc)
        error_prefix(err, chat->name.data);
    return rc ? rc : habits_learn(chat, err);
}

static int load(struct chat *chat, const char *path, struct trit_error *err)
{
    bytes_puts(&chat->name, path ? path : "chat template");
    if (chat->name.failed)
        return fail_nomem(err);
    struct span own = tokenizer_template(chat->tokenizer);
    if (!path && !own.size)
        return fail(err, TRIT_E_NOT_FOUND,
                    "the model has no chat template; use --raw to continue plain text, or name "
                    "one with --chat-template-file");
    if (!path)
        return compile(chat, own, err);

    struct bytes file = {0};
    int rc = file_read_text(path, JINJA_MAX_SOURCE, &file, err);
    if (!rc)
        rc = compile(chat, (struct span){file.data, file.size}, err);
    bytes_free(&file);
    return rc;
}

int chat_open(struct chat **out, const struct tokenizer *tokenizer, const char *path,
              struct trit_error *err)
{
    struct chat *chat = calloc(1, sizeof *chat);
    if (!chat)
        return fail_nomem(err);
    chat->tokenizer = tokenizer;
    int rc = load(chat, path, err);
    if (rc) {
        chat_close(chat);
        return rc;
    }
    *out = chat;
    return 0;
}

void chat_close(struct chat *chat)
{
    if (!chat)
        return;
    jinja_free(chat->jinja);
    bytes_free(&chat->name);
    bytes_free(&chat->header);
    free(chat->header_tokens.ids);
    free(chat);
}

/* Prompts */

static int check_request(const struct template_input *request, struct trit_error *err)
{
    if (!json_is_array(request->messages))
        return fail(err, TRIT_E_ARGUMENT, "messages: not an array");
    for (size_t i = 0; i < json_array_size(request->messages); i++)
        if (!json_is_object(json_array_get(request->messages, i)))
            return fail(err, TRIT_E_ARGUMENT, "messages: item %zu is not an object", i);
    if (request->tools && !json_is_array(request->tools))
        return fail(err, TRIT_E_ARGUMENT, "tools: not an array");
    if (request->variables && !json_is_object(request->variables))
        return fail(err, TRIT_E_ARGUMENT, "template variables: not an object");
    return 0;
}

/* Counts from the end, since normalization may have changed the size of users' text. */
static size_t tokens_before_tail(const struct tokenizer *t, const struct token_list *tokens,
                                 size_t tail_size)
{
    size_t count = tokens->count;
    for (size_t size = 0; count && size < tail_size;)
        size += tokenizer_text(t, tokens->ids[--count]).size;
    return count;
}

static void describe_reply(const struct chat *chat, const struct rendering *r,
                           struct chat_prompt *out)
{
    size_t start = rendering_own_tail(r);
    const char *header = chat->header.size ? rendering_find_own(r, start, chat->header.data) : NULL;
    if (header)
        start = (size_t)(header - r->text.data) + strlen(chat->header.data);
    const char *open = rendering_find_own(r, start, THINK_OPEN),
               *close = rendering_find_own(r, start, THINK_CLOSE);
    out->in_think = open && (!close || close < open);
    out->thinks = out->in_think || (!close && chat->opens_own_think);

    const char *end = r->text.data + r->text.size;
    const char *unstable = header ? r->text.data + start : open ? open : end;
    out->stable = tokens_before_tail(chat->tokenizer, &out->tokens, (size_t)(end - unstable));
}

static int build_prompt(const struct chat *chat, const struct template_input *request,
                        struct rendering *r, struct chat_prompt *out, struct trit_error *err)
{
    int rc = template_render(chat, request, r, err);
    if (rc) {
        error_prefix(err, chat->name.data);
        return rc;
    }
    rc = tokenizer_encode(chat->tokenizer, (struct span){r->text.data, r->text.size},
                          (const uint8_t *)r->marks.data, &out->tokens, err);
    if (rc)
        return rc;
    out->stable = out->tokens.count;
    if (request->add_generation_prompt)
        describe_reply(chat, r, out);
    turns_mark(chat->tokenizer, &chat->header_tokens, request, out);
    return 0;
}

int chat_render(const struct chat *chat, const struct template_input *request,
                struct chat_prompt *out, struct trit_error *err)
{
    *out = (struct chat_prompt){0};
    struct rendering r = {0};
    int rc = check_request(request, err);
    if (!rc)
        rc = build_prompt(chat, request, &r, out, err);
    out->text = r.text;
    bytes_free(&r.marks);
    if (rc)
        chat_prompt_free(out);
    return rc;
}

/* Tokenizes the prompt's text from `start` on. */
static int tokenize_rest(const struct chat *chat, struct chat_prompt *prompt, size_t start,
                         bool allow_control, struct trit_error *err)
{
    if (prompt->text.failed)
        return fail_nomem(err);
    const struct span rest = {prompt->text.data + start, prompt->text.size - start};
    return tokenizer_split(chat->tokenizer, rest, allow_control, &prompt->tokens, err);
}

static int append_markup(const struct chat *chat, struct chat_prompt *prompt, const char *markup,
                         struct trit_error *err)
{
    const size_t start = prompt->text.size;
    bytes_puts(&prompt->text, markup);
    return tokenize_rest(chat, prompt, start, true, err);
}

/* The model's own text keeps its tags, and has no control token. */
static int append_text(const struct chat *chat, struct chat_prompt *prompt, struct span text,
                       const char *line_end, struct trit_error *err)
{
    const size_t start = prompt->text.size;
    bytes_append(&prompt->text, text.data, text.size);
    bytes_puts(&prompt->text, line_end);
    return tokenize_rest(chat, prompt, start, false, err);
}

int chat_continue(const struct chat *chat, struct span reasoning, struct span answer,
                  struct chat_prompt *prompt, struct trit_error *err)
{
    const bool opens = reasoning.size && prompt->thinks && !prompt->in_think;
    const bool closes = opens || prompt->in_think;
    prompt->in_think = prompt->thinks = false;
    int rc = opens ? append_markup(chat, prompt, THINK_OPEN "\n", err) : 0;
    if (!rc && closes)
        rc = append_text(chat, prompt, reasoning, "\n", err);
    if (!rc && closes)
        rc = append_markup(chat, prompt, THINK_CLOSE "\n\n", err);
    return rc ? rc : append_text(chat, prompt, answer, "", err);
}

void chat_prompt_free(struct chat_prompt *prompt)
{
    bytes_free(&prompt->text);
    free(prompt->tokens.ids);
    *prompt = (struct chat_prompt){0};
}
