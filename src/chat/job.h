/* A job is a request made ready for a model: its prompt rendered and tokenized, its images placed,
 * its grammar compiled and its settings merged. None of that needs the model's weights. */
#ifndef TRIT_CHAT_JOB_H
#define TRIT_CHAT_JOB_H

#include "chat/images.h"
#include "chat/model_defaults.h"
#include "chat/request.h"

/* What a job needs to know of its model. Everything is borrowed. */
struct chat_model {
    const struct tokenizer *tokenizer;
    const struct chat *template;  /* NULL if the model takes only raw prompts... */
    const char *why_no_template;  /* ...and this is the reason. */
    enum call_format call_format; /* The template teaches this one. */
    const char *why_no_vision;    /* NULL if the model takes images */
    size_t vocabulary, context;
    size_t max_prompt_bytes;  /* More text is refused without being tokenized, unless this is 0. */
    struct sampling sampling; /* It has the file's settings over the built-in ones. */
    struct sampling_presets presets;
    struct model_defaults defaults;
};

/* Set the first four, of which the last two may be zeros. The rest starts zeroed. A job borrows its
 * request, and must not move once it is prepared. */
struct chat_job {
    const struct chat_request *request;
    struct chat_model model;
    struct chat_defaults defaults;
    struct image_loader loader;

    /* These are set by rendering. */
    struct chat_prompt prompt;
    /* The prompt has this many. It is an estimate if the prompt was too long to tokenize. */
    size_t n_tokens;
    struct prompt_images images;
    struct bytes continued; /* The prompt ends with this start of the reply. */
    json_t *notices; /* NULL, or an array for the client (chat/notices.h); preparing adds to it */

    /* These are set by preparing. The caller may then change the options, as to lower a limit. */
    struct generate_options options;
    struct grammar *grammar;      /* NULL if the answer is free */
    struct grammar *call_grammar; /* It holds optional calls, and is NULL if no tool is strict. */
    /* It says that chat_job_limit_context has lowered options.max_tokens. */
    bool limited_by_context;
};

/* Loads the images, and renders and tokenizes the prompt. That is enough to count, show or evict
 * it. TRIT_E_CONTEXT if it is plainly too long. */
int chat_job_render(struct chat_job *job, struct trit_error *err);
/* Does that for a request with the same images as a rendered job's, which must outlive this one. */
int chat_job_render_like(struct chat_job *job, const struct chat_job *rendered,
                         struct trit_error *err);
/* Then settles how to generate, and finds all that is wrong with the request. TRIT_E_CONTEXT if
 * the prompt leaves no room for a reply. */
int chat_job_prepare(struct chat_job *job, struct trit_error *err);
/* Then, if the memory holds only `tokens` of the context, ends the reply there as at its end. */
void chat_job_limit_context(struct chat_job *job, size_t tokens);
/* The rendered prompt as the engine takes it. It points into the job. */
struct trit_prompt chat_job_prompt(const struct chat_job *job);
/* Free a job after a failure too. */
void chat_job_free(struct chat_job *job);

/* The model's sampling under its presets, its own defaults and the operator's. */
struct sampling chat_model_sampling(const struct chat_model *model,
                                    const struct chat_defaults *defaults, bool thinks);
/* Reads a token id, which must be below `vocabulary`. `key` is for the error. */
int token_from_json(const json_t *value, size_t vocabulary, const char *key, int32_t *out,
                    struct trit_error *err);

#endif
