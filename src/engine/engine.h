/* What the program needs from the engine beyond the public header. */
#ifndef TRIT_ENGINE_ENGINE_H
#define TRIT_ENGINE_ENGINE_H

#include "compute/profile.h"
#include "engine/cache/tenant.h"
#include "model/drafter.h"
#include "model/vision/vision.h"
#include "text/grammar/grammar.h"
#include "text/tokenizer/tokenizer.h"
#include "trit.h"

/* Models */

int engine_read_tokenizer(struct tokenizer **out, const struct checkpoint *checkpoint,
                          struct trit_error *err);

/* This is trit_model_open for a checkpoint and a tokenizer that outlive the model. `choice` is NULL
 * unless the caller has chosen the device already (model/placement/choice.h). */
struct device_choice;
int engine_open_with(struct trit_model **out, const struct checkpoint *checkpoint,
                     const struct tokenizer *tokenizer, const struct trit_model_options *options,
                     const struct device_choice *choice, struct trit_error *err);

const struct checkpoint *engine_checkpoint(const struct trit_model *model);
const struct tokenizer *engine_tokenizer(const struct trit_model *model);
struct model *engine_weights(const struct trit_model *model);

/* Names where the model computes, as in "it runs on ...". */
const char *engine_device_phrase(const struct trit_model *model);

/* Fails, with the reason, if the model takes no images. */
int engine_vision(const struct trit_model *model, struct vision_info *out, struct trit_error *err);
/* Fails unless the model can take each of these images. Their positions are not used. */
int engine_check_images(const struct trit_model *model, const struct trit_image *images,
                        size_t count, struct trit_error *err);

/* Adds the time of each later operation to *profile, until called with NULL. */
void engine_profile(struct trit_model *model, struct profile *profile);

struct draft_counts {
    uint64_t drafted, accepted;
};

struct engine_stats {
    /* These describe the present. */
    size_t running, waiting;      /* A session counts as one, and so does each choice. */
    uint64_t bytes, cached_bytes; /* All sequences take these, and the cache holds that part. */
    size_t cached_tokens, checkpoints;
    size_t unsaved;   /* This many cached prompts are yet to be written to the disk. */
    size_t idle_jobs; /* This many are yet to be computed or loaded ahead. */
    bool device_lost;

    /* These have added up since the model was opened. */
    uint64_t passes, rows, segments;
    uint64_t matches;         /* A prompt was looked up in the cache this often. */
    uint64_t set_aside;       /* A sequence gave up its memory to another this often. */
    uint64_t restored_tokens; /* These were read from the disk. */
    uint64_t idle_tokens;     /* These were computed ahead. */
    uint64_t images_encoded;
    double sampling_seconds;
    uint64_t rounds; /* This many passes checked drafts, and their parts took these times. */
    double draft_seconds, verify_seconds, rollback_seconds, ingest_seconds;
};

/* Returns the counters as of the last step. It never waits for one. */
struct engine_stats engine_stats(struct trit_model *model);

/* Bounds engine_stats.bytes; at first nothing does. It never waits. The cache
 * gives way first, and then the youngest sequence is set aside until there is room. */
void engine_limit_memory(struct trit_model *model, uint64_t bytes);
/* Says how far the limit will be raised if need be. A sequence that fits under that, or under the
 * limit, waits for its memory. Otherwise a prompt fails with TRIT_E_NOMEM, and a reply ends as if
 * the context were full. */
void engine_promise_memory(struct trit_model *model, uint64_t bytes);

/* This is trit_cache_evict for any tenant. It waits for the pass under way, and for the files to
 * go. */
int engine_evict(struct trit_model *model, const struct tenant *tenant,
                 const struct trit_prompt *prefix, size_t *freed, struct trit_error *err);

/* Has all that the cache folder holds of an expected prompt loaded while the model is idle, and
 * computes nothing. *cached gets the number of its first tokens that the memory or the folder can
 * supply. It waits only for the pass under way. */
int engine_prefetch(struct trit_model *model, const struct tenant *tenant,
                    const struct trit_prompt *prompt, size_t *cached, struct trit_error *err);
/* While this is set nothing is computed or loaded ahead, as when another model needs the machine.
 * It never waits. */
void engine_suspend_idle_work(struct trit_model *model, bool suspended);

/* Whether the model's device has been lost. Every request then fails, and the only cure is to close
 * the model and open it again. It is set before the first such request ends. */
bool engine_device_lost(struct trit_model *model);

/* For benchmarks and tests. */

/* Empties the prefix tree. From now on it holds at most `tokens`, and `parallel` replaces the
 * option of that name; 0 is no limit. */
void engine_reset_cache(struct trit_model *model, size_t tokens, size_t parallel);
/* Replaces the model's drafters with this one, which it will free. There must be no session. */
void engine_set_drafter(struct trit_model *model, struct drafter *drafter);
/* While the engine is held it takes work but runs no step of its own accord, so that what is
 * submitted meanwhile starts together. */
void engine_hold(struct trit_model *model, bool held);
/* Runs one step, held or not, and waits for it. Returns false if nothing could go on. */
bool engine_step(struct trit_model *model);

/* Sessions */

/* Lowers the drafts that a pass may check for this session; 0 turns speculation off. */
void session_limit_drafts(struct trit_session *session, size_t most);
/* Returns the counts of the session's whole life. */
struct draft_counts session_drafts(const struct trit_session *session);

/* These split trit_session_prefill and trit_session_append in two, so that one thread can queue the
 * work of many sessions. After a submission succeeds, only session_await or trit_session_free may
 * be called. `progress` and `reused` may be NULL. */
int session_submit_prompt(struct trit_session *session, const struct trit_prompt *prompt,
                          struct trit_error *err);
int session_submit_tokens(struct trit_session *session, const int32_t *tokens, size_t count,
                          float *logits, struct trit_error *err);
int session_await(struct trit_session *session, const struct trit_progress *progress,
                  size_t *reused, struct trit_error *err);

/* For timing at depth: makes the session `count` tokens long, by copying one page of KV. */
int session_fill(struct trit_session *session, size_t count, struct trit_error *err);

#endif
