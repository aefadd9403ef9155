#include "text/preamble.h"

#include "base/json.h"

enum {
    LINE_START = 160, /* Only this many bytes of a line are searched. */
    MIN_LENGTH = 512, /* Fewer tokens are soon computed again. */
    PARTS = 64,       /* A checkpoint must save at least this part of the tokens before it. */
    MIN_GAP = 64,
};

/* These are found in the lines that vary, as Claude Code, Codex, aider, OpenCode and pi write them.
 */
static const char *const SIGNS[] = {
    "orking directory:", "<cwd>",        "file-based memory at",
    "writable root",     "Today's date", "Current date",
    "<current_date>",    "gitStatus",    "<permissions instructions>",
};

/* Claude Code puts notes in these tags at the start of the task's own turn. */
static const char END_OF_NOTE[] = "</system-reminder>";

/* aider gives reference files and a map of the repository as the user's turns, with these replies.
 */
static bool is_staged(struct span reply)
{
    return span_starts_with(reply, "Ok, I will use these files as references") ||
           span_starts_with(reply, "Ok, I won't try and edit those files");
}

size_t preamble_replies(const json_t *messages)
{
    size_t count = 0;
    for (size_t i = 0; i < json_array_size(messages); i++) {
        const json_t *message = json_array_get(messages, i);
        if (!span_equals(json_span(json_object_get(message, "role")), "assistant"))
            continue;
        if (!is_staged(json_span(json_object_get(message, "content"))))
            break;
        count++;
    }
    return count;
}

struct line {
    size_t start, end; /* These count tokens. */
    char text[LINE_START + 1];
};

/* A line ends with a token that ends with a newline. */
static struct line line_at(const struct tokenizer *t, const int32_t *ids, size_t start, size_t end)
{
    struct line line = {.start = start, .end = start};
    for (size_t size = 0; line.end < end;) {
        const struct span piece = tokenizer_text(t, ids[line.end++]);
        const size_t taken = min_size(piece.size, LINE_START - size);
        memcpy(line.text + size, piece.data, taken);
        size += taken;
        if (piece.size && piece.data[piece.size - 1] == '\n')
            break;
    }
    return line;
}

static bool varies(const struct line *line)
{
    for (size_t i = 0; i < COUNT_OF(SIGNS); i++)
        if (strstr(line->text, SIGNS[i]))
            return true;
    return false;
}

/* Whether a checkpoint at `position` is far enough from the one before it. */
static bool is_worthwhile(const struct chat_prompt *prompt, size_t n_marks, size_t position)
{
    size_t before = n_marks ? prompt->marks[n_marks - 1] : 0;
    if (prompt->opening <= position)
        before = max_size(before, prompt->opening);
    return position >= MIN_LENGTH && position >= before + max_size(MIN_GAP, position / PARTS);
}

size_t preamble_mark(const struct tokenizer *t, struct chat_prompt *prompt, size_t query,
                     size_t end, size_t most)
{
    size_t n_marks = 0, task = query;
    for (size_t at = 0; end > MIN_LENGTH && at < end;) {
        const struct line line = line_at(t, prompt->tokens.ids, at, end);
        if (n_marks + 1 < most && varies(&line) && is_worthwhile(prompt, n_marks, line.start))
            prompt->marks[n_marks++] = line.start;
        if (line.start >= query && line.end < end &&
            !strncmp(line.text, END_OF_NOTE, strlen(END_OF_NOTE)))
            task = line.end;
        at = line.end;
    }
    if (is_worthwhile(prompt, n_marks, task))
        prompt->marks[n_marks++] = task;
    return n_marks;
}
