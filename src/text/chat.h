/* From a conversation to a prompt, through a chat template. */
#ifndef TRIT_TEXT_CHAT_H
#define TRIT_TEXT_CHAT_H

#include <jansson.h>

#include "text/tokenizer/tokenizer.h"

/* A compiled template. It is read-only, and borrows its tokenizer. */
struct chat;

enum thinking {
    THINKING_DEFAULT,
    THINKING_OFF,
    THINKING_ON, /* The template chooses the effort. */
    THINKING_LOW,
    THINKING_MEDIUM,
    THINKING_HIGH,
};

/* Reads an effort as users and clients spell it, in any letter case: off or none, low or minimal,
 * medium, and high, xhigh or max. For anything else, returns false and leaves *out alone. */
bool thinking_from_name(const char *name, enum thinking *out);

/* It starts zeroed, and its owner frees `items`. A failed allocation is checked at the end. */
struct span_list {
    struct span *items;
    size_t count;
    bool failed;
};

/* Text that can hold no tag is passed over. */
void span_list_add(struct span_list *list, struct span span);

/* Nothing here is changed or kept. text/authorship.h says which text can become which tokens. */
struct template_input {
    json_t *messages; /* This is an array of objects, as the template expects them. */
    json_t *tools;    /* This is an array, or NULL. */
    /* An object of further variables, or NULL. `enable_thinking` and `reasoning_effort` count only
     * where `thinking` leaves them open. It cannot replace the other fields, `bos_token` or
     * `eos_token`. */
    json_t *variables;
    enum thinking thinking;
    bool add_generation_prompt;
    /* The parts of the messages' strings that the caller wrote in the template's stead. */
    struct span_list own;
};

enum { CHAT_MAX_MARKS = 8 };

struct chat_prompt {
    struct bytes text;
    /* They are complete: the template writes BOS if the model wants one. */
    struct token_list tokens;
    /* The next four are for struct trit_prompt. This many tokens reach to the end of the reply's
     * header, before any <think>. All of them do if there is no generation prompt. */
    size_t stable;
    /* This many tokens make the turn with the system message and the tools. It may be 0. */
    size_t opening;
    /* The marks are the places before the first reply where an agent's next conversation may
     * differ, the start of the last query, and in a tool loop the end of the first reply's header
     * after it. They are in that order, and lie before `stable`. */
    size_t marks[CHAT_MAX_MARKS], n_marks;
    bool in_think; /* The text ends inside an open <think> block. */
    bool thinks;   /* The reply will start with reasoning, whichever side opens the block. */
};

/* Compiles the template in the file at `path`, or the tokenizer's own if `path` is NULL.
 * TRIT_E_NOT_FOUND if there is no such file, or the model has no template. */
int chat_open(struct chat **out, const struct tokenizer *tokenizer, const char *path,
              struct trit_error *err);
void chat_close(struct chat *chat);

/* What a template was found to leave out of the prompt without complaint. */
struct template_habits {
    bool hides_system, hides_names, hides_tools, hides_calls, hides_images;
    /* It drops an answer up to </think>, even if the reasoning is given apart. */
    bool cuts_answers;
};

const struct template_habits *chat_habits(const struct chat *chat);

/* Overwrites *out, which is left zeroed on failure. A conversation that the template refuses is
 * TRIT_E_ARGUMENT, with the template's own words. */
int chat_render(const struct chat *chat, const struct template_input *request,
                struct chat_prompt *out, struct trit_error *err);
/* Appends the start of an answer to a prompt that ends with a reply's header. If the prompt has the
 * model think, a closed block with the reasoning goes first. */
int chat_continue(const struct chat *chat, struct span reasoning, struct span answer,
                  struct chat_prompt *prompt, struct trit_error *err);
void chat_prompt_free(struct chat_prompt *prompt);

#endif
