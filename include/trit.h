/* trit: a runtime for 1-bit and ternary language models.
 *
 * A model holds the weights, the tokenizer, the threads and a cache of all the prompts that it has
 * seen. A chat answers messages with it; a session does the same for tokens and logits. The caller
 * always hands over the whole conversation or prompt, and the model works out what it can reuse.
 *
 * Threads. A chat or a session is used by one thread at a time, but any number of threads may use
 * those of one model at once, and their work is then done in one batch. Neither batching, reuse nor
 * speculation changes a bit of the logits. Different models are independent.
 *
 * Ownership. What a function hands over through `out` is the caller's, and has a function that
 * frees it and ignores NULL. Arguments are borrowed for the call, unless it says otherwise.
 *
 * Errors. A function that returns int gives 0 or a negative trit_status, and on failure fills *err,
 * which may be NULL. The library never prints or exits. Structs may gain fields: start from zero.
 */
#ifndef TRIT_H
#define TRIT_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif
#ifdef __GNUC__
#pragma GCC visibility push(default)
#endif

enum trit_status {
    TRIT_OK = 0,
    TRIT_E_NOMEM = -1,
    TRIT_E_IO = -2,
    TRIT_E_FORMAT = -3,      /* a file is damaged, or is not what it should be */
    TRIT_E_UNSUPPORTED = -4, /* a file is sound, but trit cannot run it */
    TRIT_E_ARGUMENT = -5,
    TRIT_E_CONTEXT = -6, /* more tokens than the context holds */
    TRIT_E_CANCELLED = -7,
    TRIT_E_NETWORK = -8,
    TRIT_E_NOT_FOUND = -9,
};

struct trit_error {
    enum trit_status status;
    char message[1024]; /* one line, "what: why" */
};

/* Reports long work. Returning false cancels it, with TRIT_E_CANCELLED. */
struct trit_progress {
    bool (*report)(void *user, uint64_t done, uint64_t total);
    void *user;
};

const char *trit_version(void);

/* Models */

struct trit_model;

enum trit_kv_type { TRIT_KV_F16, TRIT_KV_Q8_0, TRIT_KV_Q4_0 };

/* Speculation never changes a result. AUTO takes the model's drafter, if it has one, and n-grams.
 */
enum trit_speculation {
    TRIT_SPEC_AUTO,
    TRIT_SPEC_OFF,
    TRIT_SPEC_NGRAM,
    TRIT_SPEC_MTP,
    TRIT_SPEC_DSPARK,
    TRIT_SPEC_DFLASH,
};

/* Takes a line about something that went wrong and was worked round. Any thread may call it. */
struct trit_log {
    void (*line)(void *user, const char *text);
    void *user;
};

/* A LoRA adapter. Several add up. */
struct trit_lora {
    const char *path; /* a GGUF file or a PEFT folder; it is read only while the model opens */
    float scale;      /* 1: as it was trained; 0 is refused */
};

struct trit_model_options {
    size_t threads;   /* 0: the fast physical cores that the process may use */
    size_t context;   /* 0: the model's full context; memory is taken as it fills */
    size_t batch;     /* most tokens in one forward pass; 0: a default */
    bool no_quantize; /* keep a float checkpoint in floating point, not Q8_0 */
    const char *isa;  /* caps the CPU kernels, such as "avx2"; NULL: the best that the CPU has */
    struct trit_progress progress; /* bytes of weights loaded */
    struct trit_log log;

    const char
        *device; /* "cpu", "cuda[:N]" or "vulkan[:N]"; NULL or "auto": the fastest that works */
    enum trit_kv_type key_type, value_type;
    const char *key_bias; /* a file of key means, for Q4_0 keys; NULL: trit measures them */
    const char *mmproj;   /* the vision tower's file; NULL: the checkpoint's own, if any */
    const char *drafter;  /* a drafter's file, or NULL */
    enum trit_speculation speculation;
    size_t drafts_min; /* checked in a pass whenever there are some, even if that is slower */
    size_t drafts_max; /* 0: as many as pay, up to 15 */

    size_t parallel;       /* most sessions that compute at once; 0: no limit */
    uint64_t cache_ram;    /* bytes for cached prompts, though the latest stays; 0: a default */
    const char *cache_dir; /* where cached prompts outlive the model; NULL: nowhere */
    uint64_t cache_disk;   /* bytes for that folder; 0: a default */

    /* The last so many layers go on the GPU, and the rest on the CPU. 0: as many as fit. Unless
     * `device` names a GPU, this is only the most that may. For none, choose the device "cpu". */
    size_t gpu_layers;

    const struct trit_lora *loras;
    size_t n_loras;

    /* "auto" checks and times the devices. If this is the path of the trit program, that is done in
     * its child processes, so that a driver which crashes or hangs cannot take the caller along. */
    const char *probe_program;
    const char
        *probe_cache; /* a folder that keeps those times; NULL: they are measured each time */
};

struct trit_model_info {
    const char *architecture;
    const char *packing; /* the type that holds most of the weights */
    const char *kernels; /* the instruction set in use */
    const char *notice;  /* for the user: why this device or a slower path was taken; or NULL */
    size_t vocabulary, context, threads, batch;
    uint64_t parameters;
    const char *device;      /* "CPU", or the GPU's name */
    const char *speculation; /* the drafters in use, such as "mtp+ngram"; "off" if none */
    size_t embedding;        /* the floats in a vector of trit_embed */
};

/* Opens a GGUF file or a safetensors folder. `options` may be NULL. Embedding rows are read from
 * the file as they are needed, so it must not be rewritten in place while the model is open. */
int trit_model_open(struct trit_model **out, const char *path,
                    const struct trit_model_options *options, struct trit_error *err);
/* Free the model's chats and sessions first. */
void trit_model_close(struct trit_model *model);
/* Valid until the model is closed. */
const struct trit_model_info *trit_model_info(const struct trit_model *model);

/* Tokens */

/* UTF-8 text to ids, as it is: no BOS is added. With `special`, the spellings of control tokens
 * become those tokens. The caller frees *tokens with free(). */
int trit_tokenize(const struct trit_model *model, const char *text, size_t size, bool special,
                  int32_t **tokens, size_t *count, struct trit_error *err);
/* A token's bytes, which may be part of a character and have no terminator. Empty if unknown. */
const char *trit_token_text(const struct trit_model *model, int32_t token, size_t *size);

/* Sessions */

struct trit_session;

/* Pixels as the vision tower takes them: both sides are multiples of 32, and each 32 by 32 square
 * takes the place of one of the prompt's tokens, from `position` on. */
struct trit_image {
    const uint8_t *rgb; /* row by row, three bytes to a pixel */
    size_t width, height;
    size_t position;
};

struct trit_prompt {
    const int32_t *tokens;
    size_t count;
    /* How many leading tokens the next prompt is expected to repeat, and how many other
     * conversations may, such as a system turn; 0 if not known. A recurrent model cannot rewind, so
     * the cache keeps a copy of its state at each of these positions. */
    size_t stable, opening;
    /* Tokens computed, of those that could not be reused; 0 of 0 while the prompt waits its turn.
     */
    struct trit_progress progress;

    const size_t *marks; /* more such positions, where a later prompt may part from this one */
    size_t n_marks;
    const struct trit_image *images; /* in order of position */
    size_t n_images;
    bool fresh; /* reuse nothing */
};

int trit_session_new(struct trit_session **out, struct trit_model *model, struct trit_error *err);
void trit_session_free(struct trit_session *session);
/* Empties the session. Its prompt and what followed stay in the model's cache. */
void trit_session_clear(struct trit_session *session);
size_t trit_session_length(const struct trit_session *session);

/* Makes the session hold exactly the prompt. *reused, if given, gets the number of tokens that
 * needed no work. After a failure or a cancellation the session holds a valid prefix. */
int trit_session_prefill(struct trit_session *session, const struct trit_prompt *prompt,
                         size_t *reused, struct trit_error *err);
/* Appends tokens. If `logits` is not NULL it gets one row of the vocabulary's size for each. */
int trit_session_append(struct trit_session *session, const int32_t *tokens, size_t count,
                        float *logits, struct trit_error *err);
/* Appends the tokens that an image stands for. Its position is not used. */
int trit_session_append_image(struct trit_session *session, const struct trit_image *image,
                              struct trit_error *err);
/* The logits that follow the last successful prefill or append; NULL if there are none. */
const float *trit_session_logits(const struct trit_session *session);

/* The cache */

/* Drops every cached prompt that starts with the prefix's tokens and images, from memory and from
 * the disk, and keeps what other prompts share with them. No tokens drop everything. *freed, if
 * given, gets the number of tokens dropped. */
int trit_cache_evict(struct trit_model *model, const struct trit_prompt *prefix, size_t *freed,
                     struct trit_error *err);

/* Embeddings */

/* Which of the tokens' final states make a text's vector. The default is what the model's files
 * name, or else the last. */
enum trit_pooling { TRIT_POOL_DEFAULT, TRIT_POOL_LAST, TRIT_POOL_MEAN };

struct trit_embed_request {
    const char *const *texts; /* UTF-8, not empty; none of it can become a control token */
    size_t n_texts;
    enum trit_pooling pooling;
    bool truncate; /* cut a text that is longer than the context, which is otherwise an error */
    struct trit_progress progress; /* texts done */
};

/* Writes a vector of unit length for each text, one after another. The texts share passes, which
 * changes no bit of a vector. BOS and EOS are added if the model's tokenizer asks for them. */
int trit_embed(struct trit_model *model, const struct trit_embed_request *request, float *vectors,
               struct trit_error *err);

/* Chat */

struct trit_chat;

/* Decodes a JPEG, PNG, WebP or GIF file's bytes, and resizes it for the model's tower, to at most
 * `max_tokens` (0: a default). */
int trit_image_load(struct trit_image *out, const struct trit_model *model, const void *file,
                    size_t size, size_t max_tokens, struct trit_error *err);
void trit_image_free(struct trit_image *image);

/* All text below is UTF-8 and ends with a NUL. None of it can become a control token. */

struct trit_tool {
    const char *name;
    const char *description; /* may be NULL */
    const char *parameters;  /* a JSON schema; NULL if the tool takes none */
    bool strict;             /* every call satisfies the schema */
};

struct trit_call {
    const char *name;
    const char *arguments; /* a JSON object */
};

/* The results of an assistant's calls follow it as "tool" messages, in the order of the calls. */
struct trit_message {
    const char *role;             /* "system", "user", "assistant" or "tool" */
    const char *text, *reasoning; /* may be NULL */
    const struct trit_call *calls;
    size_t n_calls;
    const struct trit_image *images; /* they go before the text; positions are not used */
    size_t n_images;
    const char *name; /* of the speaker; may be NULL */
};

enum trit_thinking {
    TRIT_THINK_DEFAULT, /* as the template has it */
    TRIT_THINK_OFF,
    TRIT_THINK_LOW,    /* for up to 512 tokens */
    TRIT_THINK_MEDIUM, /* 2,048 */
    TRIT_THINK_HIGH,   /* no limit */
    TRIT_THINK_ON,     /* at the template's own effort, with no limit */
};

/* In every field, 0 turns that step off: a zeroed struct always picks the likeliest token. */
struct trit_sampling {
    float temperature, top_p, min_p;
    int top_k;
    float repeat_penalty, presence_penalty, frequency_penalty;
};

/* Takes a reply as it is written, in whole characters and without a NUL. It is called at least once
 * for each token, with `size` 0 if there is no text to show. Returning false cancels the rest. */
struct trit_stream {
    bool (*write)(void *user, const char *text, size_t size, bool reasoning);
    void *user;
};

struct trit_request {
    const struct trit_message *messages;
    size_t n_messages;
    const struct trit_tool *tools;
    size_t n_tools;
    const char *schema; /* a JSON schema that the text must satisfy, or NULL */

    enum trit_thinking thinking;
    size_t max_tokens;       /* 0: until the context is full */
    const char *const *stop; /* the text ends before the first of these */
    size_t n_stop;
    const struct trit_sampling *sampling; /* NULL: what the model's files recommend */
    uint64_t seed;                        /* the same request and seed give the same reply */

    struct trit_progress progress; /* of the prompt, as in struct trit_prompt */
    struct trit_stream stream;
};

enum trit_finish {
    TRIT_FINISH_STOP,
    TRIT_FINISH_CALLS,  /* the model waits for their results */
    TRIT_FINISH_LENGTH, /* max_tokens, a full context, or a reply that kept repeating itself */
    TRIT_FINISH_CANCELLED,
};

struct trit_reply {
    struct trit_message message; /* fit to be added to the conversation; its texts are not NULL */
    enum trit_finish finish;
    size_t prompt_tokens, reused_tokens, tokens;
    bool thought_cut; /* the thinking was closed for the model, at its limit or for a loop */
    /* A line for each thing that was not done in full, for the user to see; "" if there is none. */
    const char *notices;
};

/* `template_path` names a Jinja file; NULL takes the model's own. The model must outlive it. */
int trit_chat_new(struct trit_chat **out, struct trit_model *model, const char *template_path,
                  struct trit_error *err);
void trit_chat_free(struct trit_chat *chat);
/* Writes the assistant's next message. The callbacks run on the calling thread. A reply that the
 * stream cancels is no failure: it holds the text so far, and the calls that were complete. */
int trit_chat_reply(struct trit_chat *chat, const struct trit_request *request,
                    struct trit_reply **out, struct trit_error *err);
void trit_reply_free(struct trit_reply *reply);

#ifdef __GNUC__
#pragma GCC visibility pop
#endif
#ifdef __cplusplus
}
#endif

#endif
