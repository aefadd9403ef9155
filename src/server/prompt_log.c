#include "server/prompt_log.h"

#include "base/json.h"

#define NEW_LINE "\n| "

/* Takes over `entry`, which holds the heading. Control characters become their
 * pictures, which start at U+2400. */
static void log_quoted(const struct trit_log *log, struct bytes *entry, struct span text)
{
    bytes_puts(entry, NEW_LINE);
    for (size_t i = 0; i < text.size; i++) {
        const unsigned char c = (unsigned char)text.data[i];
        if (c == '\n')
            bytes_puts(entry, NEW_LINE);
        else if (c < ' ' && c != '\t')
            bytes_printf(entry, "\xe2\x90%c", 0x80 + c);
        else
            bytes_append(entry, &c, 1);
    }
    log->line(log->user, entry->failed ? "out of memory for a prompt in this log" : entry->data);
    bytes_free(entry);
}

void prompt_log_rendered(const struct trit_log *log, const char *id, const struct chat_job *job)
{
    /* A raw prompt has only tokens. */
    struct bytes entry = {0}, spelled = {0};
    const struct token_list *tokens = &job->prompt.tokens;
    for (size_t i = 0; job->request->prompt && i < tokens->count; i++) {
        const struct span piece = tokenizer_text(job->model.tokenizer, tokens->ids[i]);
        bytes_append(&spelled, piece.data, piece.size);
    }
    bytes_printf(&entry, "the prompt of %s, %zu tokens:", id, job->n_tokens);
    entry.failed |= spelled.failed;
    log_quoted(log, &entry, bytes_span(job->request->prompt ? &spelled : &job->prompt.text));
    bytes_free(&spelled);
}

/* Returns a copy without what clients send for a provider to reach other services with. */
static json_t *without_credentials(const json_t *body)
{
    json_t *copy = json_shallow((json_t *)body), *tools = json_object_get(body, "tools");
    json_object_del(copy, "api_key");
    if (!json_is_array(tools))
        return copy;
    json_t *shown = json_array();
    for (size_t i = 0; i < json_array_size(tools); i++) {
        json_t *tool = json_array_get(tools, i);
        tool = json_is_object(tool) ? json_shallow(tool) : json_incref(tool);
        json_object_del(tool, "authorization");
        json_object_del(tool, "headers");
        shown = json_push(shown, tool);
    }
    return json_put(copy, "tools", shown);
}

void prompt_log_refused(const struct trit_log *log, const char *id, const json_t *body)
{
    struct bytes entry = {0}, text = {0};
    json_t *shown = without_credentials(body);
    json_print(&text, shown, JSON_COMPACT);
    json_decref(shown);
    bytes_printf(&entry, "the body of %s, which is refused:", id);
    entry.failed |= text.failed;
    log_quoted(log, &entry, bytes_span(&text));
    bytes_free(&text);
}
