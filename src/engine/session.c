/* The public session: a sequence, its tokens, and the reuse of both by the next prompt. */
#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/half.h"
#include "engine/engine.h"
#include "model/sequence.h"

enum { OPENING, STABLE, SNAPSHOTS };

struct trit_session {
    struct trit_model *model;
    const struct trit_model_info *info;
    struct sequence sequence;
    struct model *weights;
    struct input_row *inputs;
    struct sequence snapshots[SNAPSHOTS]; /* of prefixes of `tokens` */
    int32_t *tokens;
    struct output *outputs; /* room for one batch */
    float *logits;
    bool has_logits;
};

int trit_session_new(struct trit_session **out, struct trit_model *model, struct trit_error *err)
{
    struct trit_session *s = calloc(1, sizeof *s);
    if (!s)
        return fail_nomem(err);
    s->model = model;
    s->info = trit_model_info(model);
    s->tokens = malloc(s->info->context * sizeof *s->tokens);
    s->outputs = malloc(s->info->batch * sizeof *s->outputs);
    s->logits = malloc(s->info->vocabulary * sizeof *s->logits);
    s->weights = engine_weights(model);
    s->inputs = malloc(s->info->batch * sizeof *s->inputs);
    int rc = s->tokens && s->outputs && s->logits && s->inputs ? 0 : fail_nomem(err);
    if (rc) {
        trit_session_free(s);
        return rc;
    }
    *out = s;
    return 0;
}

void trit_session_free(struct trit_session *session)
{
    if (!session)
        return;
    for (size_t i = 0; i < SNAPSHOTS; i++)
        sequence_free(session->weights, &session->snapshots[i]);
    sequence_free(session->weights, &session->sequence);
    free(session->inputs);
    free(session->tokens);
    free(session->outputs);
    free(session->logits);
    free(session);
}

static void rewind_to(struct trit_session *s, size_t length)
{
    const struct sequence *deepest = s->snapshots;
    for (struct sequence *at = s->snapshots; at < s->snapshots + SNAPSHOTS; at++) {
        if (at->length > length)
            sequence_free(s->weights, at);
        if (at->length > deepest->length)
            deepest = at;
    }
    if (length < s->sequence.length && s->weights->state_bytes)
        sequence_fork(s->weights, &s->sequence, deepest, deepest->length, NULL);
    else
        s->sequence.length = min_size(length, s->sequence.length);
    s->has_logits = false;
}

void trit_session_clear(struct trit_session *session)
{
    rewind_to(session, 0);
}

size_t trit_session_length(const struct trit_session *session)
{
    return session->sequence.length;
}

const float *trit_session_logits(const struct trit_session *session)
{
    return session->has_logits ? session->logits : NULL;
}

struct trit_model *session_model(const struct trit_session *session)
{
    return session->model;
}

static int check_room(const struct trit_session *s, size_t held, size_t count,
                      struct trit_error *err)
{
    if (count > s->info->context - held)
        return fail(err, TRIT_E_CONTEXT,
                    "the prompt has %zu tokens, but the context holds only %zu", held + count,
                    s->info->context);
    return 0;
}

static int check_tokens(const struct trit_session *s, size_t held, const int32_t *tokens,
                        size_t count, struct trit_error *err)
{
    if (!count)
        return fail(err, TRIT_E_ARGUMENT, "the prompt is empty");
    int rc = check_room(s, held, count, err);
    for (size_t i = 0; !rc && i < count; i++)
        if (tokens[i] < 0 || (size_t)tokens[i] >= s->info->vocabulary)
            rc = fail(err, TRIT_E_ARGUMENT, "token %d: outside the vocabulary of %zu", tokens[i],
                      s->info->vocabulary);
    return rc;
}

/* One forward pass, whose last `n_outputs` rows give their logits. */
static int step(struct trit_session *s, const int32_t *tokens, size_t count, float *logits,
                size_t n_outputs, struct trit_error *err)
{
    for (size_t i = 0; i < count; i++)
        s->inputs[i] = (struct input_row){tokens[i], NULL, text_place(s->sequence.length + i)};
    for (size_t i = 0; i < n_outputs; i++)
        s->outputs[i] = (struct output){count - n_outputs + i, logits + i * s->info->vocabulary};
    s->has_logits = false;
    int rc = sequence_reserve(s->weights, &s->sequence, count, err);
    struct segment segment = sequence_segment(&s->sequence, 0, count);
    if (!rc)
        rc = model_forward(
            s->weights,
            &(struct pass){{&segment, 1, count}, s->inputs, s->outputs, n_outputs, NULL}, err);
    if (rc)
        return rc;
    memcpy(s->tokens + s->sequence.length, tokens, count * sizeof *tokens);
    s->sequence.length += count;
    for (size_t i = 0; i < n_outputs; i++) /* the last norm spreads a NaN over the whole row */
        if (!isfinite(s->outputs[i].logits[0]))
            return fail(
                err, TRIT_E_FORMAT,
                "%s: damaged: its weights give results that are not numbers; download it again",
                engine_checkpoint(s->model)->path);
    return 0;
}

int trit_session_append(struct trit_session *session, const int32_t *tokens, size_t count,
                        float *logits, struct trit_error *err)
{
    const size_t vocabulary = session->info->vocabulary;
    int rc = check_tokens(session, session->sequence.length, tokens, count, err);
    for (size_t done = 0, n; !rc && done < count; done += n) {
        n = min_size(session->info->batch, count - done);
        rc = logits ? step(session, tokens + done, n, logits + done * vocabulary, n, err)
                    : step(session, tokens + done, n, session->logits, done + n == count, err);
    }
    if (rc)
        return rc;
    if (logits)
        memcpy(session->logits, logits + (count - 1) * vocabulary, vocabulary * sizeof *logits);
    session->has_logits = true;
    return 0;
}

/* Cuts the session back to what the prompt can reuse. Its last token must run to give logits,
 * unless they are at hand. */
static void keep_common_prefix(struct trit_session *s, const struct trit_prompt *prompt)
{
    size_t common = 0, length = s->sequence.length;
    while (common < min_size(length, prompt->count) && s->tokens[common] == prompt->tokens[common])
        common++;
    if (common < length || common < prompt->count || !s->has_logits)
        rewind_to(s, min_size(common, prompt->count - 1));
}

/* Takes the snapshots that are due here, and lowers *stop to where the next one is. */
static int pass_marks(struct trit_session *s, const struct trit_prompt *prompt, size_t *stop,
                      struct trit_error *err)
{
    const size_t marks[SNAPSHOTS] = {[OPENING] = prompt->opening, [STABLE] = prompt->stable};
    const size_t at = s->sequence.length;
    int rc = 0;
    for (size_t i = 0; !rc && s->sequence.state && i < SNAPSHOTS; i++) {
        if (marks[i] > at)
            *stop = min_size(*stop, marks[i]);
        else if (at && marks[i] == at && s->snapshots[i].length != at)
            rc = sequence_fork(s->weights, &s->snapshots[i], &s->sequence, at, err);
    }
    return rc;
}

int trit_session_prefill(struct trit_session *session, const struct trit_prompt *prompt,
                         size_t *reused, struct trit_error *err)
{
    struct sequence *sequence = &session->sequence;
    int rc = check_tokens(session, 0, prompt->tokens, prompt->count, err);
    if (rc)
        return rc;
    keep_common_prefix(session, prompt);
    const size_t start = sequence->length, end = prompt->count;
    if (reused)
        *reused = start;

    while (!rc) {
        size_t at = sequence->length, stop = end;
        rc = pass_marks(session, prompt, &stop, err);
        if (!rc)
            rc = progress_report(&prompt->progress, at - start, end - start, err);
        if (rc || at == end)
            break;
        size_t n = min_size(session->info->batch, stop - at);
        rc = step(session, prompt->tokens + at, n, session->logits, at + n == end, err);
        session->has_logits = !rc && at + n == end;
    }
    return rc;
}

bool session_has_opening(const struct trit_session *s, const struct trit_prompt *prompt)
{
    const size_t n = prompt->opening;
    return n && n <= min_size(prompt->count, s->sequence.length) &&
           (!s->sequence.state || s->snapshots[OPENING].length == n) &&
           !memcmp(s->tokens, prompt->tokens, n * sizeof *s->tokens);
}

int session_copy_opening(struct trit_session *to, const struct trit_session *from,
                         const struct trit_prompt *prompt, struct trit_error *err)
{
    const struct sequence *opening =
        from->sequence.state ? &from->snapshots[OPENING] : &from->sequence;
    trit_session_clear(to);
    memcpy(to->tokens, from->tokens, prompt->opening * sizeof *to->tokens);
    return sequence_fork(to->weights, &to->sequence, opening, prompt->opening, err);
}

int session_fill(struct trit_session *session, size_t count, struct trit_error *err)
{
    struct sequence *sequence = &session->sequence;
    struct backend *b = session->weights->backend;
    const size_t bytes = session->weights->page_bytes;
    trit_session_clear(session);
    half *noise = malloc(bytes + 1);
    int rc = noise ? check_room(session, 0, count, err) : fail_nomem(err);
    if (!rc)
        rc = sequence_reserve(session->weights, sequence, count, err);
    if (!rc) {
        for (uint32_t i = 0, x = 1; i < bytes / sizeof *noise; i++, x = x * 1664525 + 1013904223)
            noise[i] = half_from_float((float)(x >> 16) * 0x1p-15f - 1);
        for (size_t i = 0; i < ceil_div(count, KV_PAGE); i++)
            b->write(b, sequence->kv.buffers[i], 0, noise, bytes);
        memset(session->tokens, 0, count * sizeof *session->tokens);
        sequence->length = count;
    }
    free(noise);
    return rc;
}
