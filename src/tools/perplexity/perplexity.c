#include "tools/perplexity/perplexity.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "engine/engine.h"

enum { DEFAULT_WINDOW = 2048 };
enum { BUFFER_LIMIT = 64 << 20 }; /* bytes of one model's logits that are held at once */

struct perplexity_job {
    struct trit_model *model, *base; /* the base may be NULL */
    const int32_t *tokens;
    size_t count;
    size_t window;                 /* tokens that a session holds at most; from 2 */
    size_t max_windows;            /* 0: no limit */
    int32_t bos;                   /* starts each window, unless it is negative */
    struct trit_progress progress; /* tokens of the text */
};

static void tally_add(struct perplexity_tally *t, double x)
{
    double distance = x - t->mean;
    t->mean += distance / (double)++t->count;
    t->squares += distance * (x - t->mean);
    t->max = fmax(t->max, x);
}

double tally_error(const struct perplexity_tally *t)
{
    return t->count < 2 ? 0 : sqrt(t->squares / (double)(t->count - 1) / (double)t->count);
}

/* A row of logits as a distribution. */
struct softmax {
    const float *logits;
    size_t top;
    double log_total;
};

static struct softmax softmax_of(const float *logits, size_t size)
{
    struct softmax s = {.logits = logits};
    for (size_t i = 1; i < size; i++)
        s.top = logits[i] > logits[s.top] ? i : s.top;
    double total = 0;
    for (size_t i = 0; i < size; i++)
        total += expf(logits[i] - logits[s.top]);
    s.log_total = logits[s.top] + log(total);
    return s;
}

static double log_probability(const struct softmax *s, size_t token)
{
    return s->logits[token] - s->log_total;
}

static double divergence(const struct softmax *base, const struct softmax *model, size_t size)
{
    double sum = 0;
    for (size_t i = 0; i < size; i++) {
        double log_p = log_probability(base, i);
        sum += expf((float)log_p) * (log_p - log_probability(model, i));
    }
    return sum < 0 ? 0 : sum;
}

struct reader {
    struct trit_session *session;
    float *logits;
};

struct scorer {
    const struct perplexity_job *job;
    struct reader model, base;
    int32_t *window;
    size_t vocabulary, rows;
    struct perplexity *out;
};

static void score(const struct scorer *s, size_t row, size_t next)
{
    struct softmax model = softmax_of(s->model.logits + row * s->vocabulary, s->vocabulary);
    tally_add(&s->out->loss, -log_probability(&model, next));
    if (!s->base.session)
        return;
    struct softmax base = softmax_of(s->base.logits + row * s->vocabulary, s->vocabulary);
    tally_add(&s->out->base_loss, -log_probability(&base, next));
    tally_add(&s->out->divergence, divergence(&base, &model, s->vocabulary));
    tally_add(&s->out->agreement, base.top == model.top);
}

static int read_tokens(const struct reader *r, const int32_t *window, size_t first, size_t count,
                       struct trit_error *err)
{
    if (!r->session)
        return 0;
    if (!first)
        trit_session_clear(r->session);
    return trit_session_append(r->session, window + first, count, r->logits, err);
}

/* The last token predicts nothing, so it is not run. */
static int score_window(const struct scorer *s, size_t size, size_t done, size_t total,
                        struct trit_error *err)
{
    int rc = 0;
    for (size_t first = 0; !rc && first < size - 1; first += s->rows) {
        size_t count = min_size(s->rows, size - 1 - first);
        rc = progress_report(&s->job->progress, done + first, total, err);
        if (!rc)
            rc = read_tokens(&s->model, s->window, first, count, err);
        if (!rc)
            rc = read_tokens(&s->base, s->window, first, count, err);
        for (size_t i = 0; !rc && i < count; i++)
            score(s, i, (size_t)s->window[first + i + 1]);
    }
    s->out->windows += size > 1;
    return rc;
}

static int score_text(const struct scorer *s, struct trit_error *err)
{
    const struct perplexity_job *job = s->job;
    size_t lead = job->bos >= 0, step = job->window - lead, total = job->count;
    if (job->max_windows)
        total = min_size(total, job->max_windows * step);
    s->window[0] = job->bos;
    int rc = 0;
    for (size_t done = 0; !rc && done < total; done += step) {
        size_t count = min_size(step, total - done);
        memcpy(s->window + lead, job->tokens + done, count * sizeof *s->window);
        rc = score_window(s, lead + count, done, total, err);
    }
    if (!rc && !s->out->loss.count)
        return fail(err, TRIT_E_ARGUMENT, "the text is too short to score");
    if (!rc && !isfinite(s->out->loss.mean + s->out->base_loss.mean))
        return fail(err, TRIT_E_FORMAT, "the logits are not finite; `trit validate` may tell why");
    return rc;
}

static int check_vocabularies(const struct trit_model *model, const struct trit_model *base,
                              struct trit_error *err)
{
    size_t size = trit_model_info(model)->vocabulary, other = trit_model_info(base)->vocabulary;
    if (size != other)
        return fail(err, TRIT_E_ARGUMENT, "the base has a vocabulary of %zu, and the model of %zu",
                    other, size);
    for (int32_t id = 0; (size_t)id < size; id++) {
        size_t a, b;
        const char *ours = trit_token_text(model, id, &a), *theirs = trit_token_text(base, id, &b);
        if (a && b && (a != b || memcmp(ours, theirs, a) != 0))
            return fail(err, TRIT_E_ARGUMENT, "the base has another vocabulary: token %d differs",
                        id);
    }
    return 0;
}

static int reader_open(struct reader *r, struct trit_model *model, const struct scorer *s,
                       struct trit_error *err)
{
    r->logits = malloc(s->rows * s->vocabulary * sizeof *r->logits);
    return r->logits ? trit_session_new(&r->session, model, err) : fail_nomem(err);
}

static void reader_close(struct reader *r)
{
    trit_session_free(r->session);
    free(r->logits);
}

static int measure_tokens(struct perplexity *out, const struct perplexity_job *job,
                          struct trit_error *err)
{
    const struct trit_model_info *info = trit_model_info(job->model);
    struct scorer s = {
        .job = job,
        .window = malloc(job->window * sizeof *s.window),
        .vocabulary = info->vocabulary,
        .rows = max_size(1, min_size(info->batch, BUFFER_LIMIT / sizeof(float) / info->vocabulary)),
        .out = out,
    };
    *out = (struct perplexity){0};
    int rc = s.window ? reader_open(&s.model, job->model, &s, err) : fail_nomem(err);
    if (!rc && job->base)
        rc = check_vocabularies(job->model, job->base, err);
    if (!rc && job->base)
        rc = reader_open(&s.base, job->base, &s, err);
    if (!rc)
        rc = score_text(&s, err);
    reader_close(&s.base);
    reader_close(&s.model);
    free(s.window);
    return rc;
}

int perplexity_measure(struct perplexity *out, struct span text, const struct perplexity_options *o,
                       struct trit_error *err)
{
    const struct tokenizer *tokenizer = engine_tokenizer(o->model);
    struct perplexity_job job = {
        .model = o->model,
        .base = o->base,
        .window =
            min_size(o->window ? o->window : DEFAULT_WINDOW, trit_model_info(o->model)->context),
        .max_windows = o->max_windows,
        .bos = tokenizer_adds_bos(tokenizer) ? tokenizer_bos(tokenizer) : -1,
        .progress = o->progress,
    };
    if (o->base)
        job.window = min_size(job.window, trit_model_info(o->base)->context);
    if (job.window < 2)
        return fail(err, TRIT_E_ARGUMENT, "a context of one token predicts nothing");
    int32_t *tokens = NULL;
    int rc = trit_tokenize(o->model, text.data, text.size, false, &tokens, &job.count, err);
    job.tokens = tokens;
    if (!rc)
        rc = measure_tokens(out, &job, err);
    out->window = job.window;
    free(tokens);
    return rc;
}

/* JSON has no infinity, which the exponential of a large loss can be. */
static json_t *real_json(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *perplexity_json(const struct perplexity *p)
{
    const struct json_field fields[] = {
        {"tokens", json_size(p->loss.count)},
        {"windows", json_size(p->windows)},
        {"context", json_size(p->window)},
        {"perplexity", real_json(exp(p->loss.mean))},
        {"perplexity_error", real_json(exp(p->loss.mean) * tally_error(&p->loss))},
        {"base",
         !p->base_loss.count
             ? json_null()
             : json_pack("{so sf sf sf sf}", "perplexity", real_json(exp(p->base_loss.mean)),
                         "kl_divergence", p->divergence.mean, "kl_divergence_error",
                         tally_error(&p->divergence), "kl_divergence_max", p->divergence.max,
                         "top_token_agreement", p->agreement.mean)},
    };
    return json_fields(fields, COUNT_OF(fields));
}
