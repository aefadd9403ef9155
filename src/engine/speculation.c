#include "engine/speculation.h"

#include <math.h>
#include <stdio.h>
#include <string.h>

#include "base/os/os.h"
#include "model/draft/draft.h"

static const double ODDS_RATE = 1.0 / 24, TIME_RATE = 1.0 / 4;
/* Measured costs fade back to the assumed ones, so that a slow moment does not end drafting. */
static const double FADE_RATE = 1.0 / 2000;
static const double ROW_COST = 0.2; /* A further row is assumed to add this part of a pass. */
static const double MARGIN = 1.03;  /* Drafting must promise to be this much faster. */
static const double PROBE_SHARE =
    0.01; /* A drafter that has not paid gets this part of the time. */

static double assumed_shape(size_t rows)
{
    return 1 + ROW_COST * (double)(rows - 1);
}

static void describe(struct speculation *s)
{
    const struct drafter *model = s->drafters[DRAFTER_MODEL], *lookup = s->drafters[DRAFTER_LOOKUP];
    snprintf(s->name, sizeof s->name, "%s%s%s",
             model    ? model->kind
             : lookup ? ""
                      : "off",
             model && lookup ? "+" : "", lookup ? lookup->kind : "");
}

int speculation_init(struct speculation *s, struct model *m,
                     const struct trit_model_options *options, struct trit_error *err)
{
    const enum trit_speculation wanted = options->speculation;
    s->log = options->log;
    s->most = options->drafts_max ? min_size(options->drafts_max, MAX_DRAFTS) : MAX_DRAFTS;
    s->most = wanted == TRIT_SPEC_OFF ? 0 : s->most;
    s->least = options->drafts_min;
    for (size_t i = 0; i < MAX_DRAFTS; i++) {
        s->odds[DRAFTER_LOOKUP][i] = 0.95 - 0.6 / (double)(i + 1);
        s->odds[DRAFTER_MODEL][i] = 0.8;
    }
    for (size_t rows = 1; rows <= TIMED_ROWS; rows++)
        s->shape[rows] = assumed_shape(rows);

    int rc = 0;
    if (wanted != TRIT_SPEC_OFF && wanted != TRIT_SPEC_NGRAM)
        rc = drafter_open(&s->drafters[DRAFTER_MODEL], m, options->drafter, wanted, err);
    if (!rc && (wanted == TRIT_SPEC_AUTO || wanted == TRIT_SPEC_NGRAM)) {
        s->drafters[DRAFTER_LOOKUP] = ngram_drafter();
        rc = s->drafters[DRAFTER_LOOKUP] ? 0 : fail_nomem(err);
    }
    describe(s);
    return rc;
}

void speculation_replace(struct speculation *s, struct drafter *drafter)
{
    speculation_free(s);
    s->drafters[DRAFTER_MODEL] = drafter;
    describe(s);
}

void speculation_free(struct speculation *s)
{
    for (size_t i = 0; i < DRAFTER_ROLES; i++) {
        if (s->drafters[i])
            s->drafters[i]->free(s->drafters[i]);
        s->drafters[i] = NULL;
    }
}

void draft_round_reset(struct draft_round *r)
{
    *r = (struct draft_round){.most = r->most, .counts = r->counts};
}

/* Learning */

/* A stall says nothing about the work, so one sample can raise the estimate only so far. */
static void learn_time(double *estimate, double sample)
{
    *estimate =
        *estimate ? *estimate + TIME_RATE * (fmin(sample, 2 * *estimate) - *estimate) : sample;
}

void speculation_time_pass(struct speculation *s, size_t rows, size_t n_drafts, double seconds)
{
    if (rows > TIMED_ROWS)
        return;
    if (!n_drafts || !s->scale) {
        learn_time(&s->scale, seconds / s->shape[rows]);
        for (size_t r = 2; r <= TIMED_ROWS; r++)
            s->shape[r] += FADE_RATE * (assumed_shape(r) - s->shape[r]);
        return;
    }
    learn_time(&s->shape[rows], seconds / s->scale);
    s->measured[rows] = true;
    const double row_cost = fmax(0, s->shape[rows] - 1) / (double)(rows - 1);
    for (size_t r = 2; r <= TIMED_ROWS; r++)
        if (!s->measured[r])
            s->shape[r] = 1 + row_cost * (double)(r - 1);
}

void speculation_time_rollback(struct speculation *s, double seconds)
{
    learn_time(&s->rollback_seconds, seconds);
}

/* A model's drafts get worse along its block, whereas a quotation gets surer the longer it runs. */
static size_t rank_of(enum drafter_role role, const struct guess *g, size_t i)
{
    return min_size(role == DRAFTER_LOOKUP ? g->streak + i : i, MAX_DRAFTS - 1);
}

static void score(struct speculation *s, enum drafter_role role, struct guess *g,
                  const struct draft_request *request)
{
    size_t right = 0;
    for (bool hit = true; hit && right < g->count && g->position + right < request->count;) {
        double *odds = &s->odds[role][rank_of(role, g, right)];
        hit = g->tokens[right] == request->tokens[g->position + right];
        *odds += ODDS_RATE * (hit - *odds);
        right += hit;
    }
    const bool unbroken = right && (right == g->count || g->position + right == request->count);
    *g = (struct guess){.position = request->count, .streak = unbroken ? g->streak + right : 0};
}

/* Choosing */

struct draft_plan {
    size_t count;
    double gain; /* This is the speed relative to that without drafts. */
};

static double pass_seconds(const struct speculation *s, size_t rows)
{
    return s->scale * s->shape[rows];
}

/* Finds the best number of a guess's first `most` drafts, if getting them takes `seconds`. */
static struct draft_plan weigh(const struct speculation *s, enum drafter_role role,
                               const struct guess *g, size_t most, size_t rows, double seconds)
{
    struct draft_plan best = {0, MARGIN};
    double tokens = (double)rows, chance = 1;
    for (size_t n = 1; s->scale && n <= most && rows + n <= TIMED_ROWS; n++) {
        chance *= s->odds[role][rank_of(role, g, n - 1)];
        tokens += chance;
        const double gain = tokens / (double)rows * pass_seconds(s, rows) /
                            (pass_seconds(s, rows + n) + seconds + s->rollback_seconds);
        if (gain > best.gain)
            best = (struct draft_plan){n, gain};
    }
    best.count = max_size(best.count, min_size(s->least, most));
    return best;
}

static void look_up(struct drafter *d, struct guess *g, struct draft_request request)
{
    request.most = min_size(request.most, d->max_drafts);
    request.drafts = g->tokens;
    g->count = d->propose(d, &request, 1, NULL) ? 0 : request.n_drafts;
}

/* Returns how many drafts to ask of the model's drafter: those that would beat lookup, or now and
 * then one, to see whether the text has become easier. */
static size_t worth_asking(const struct speculation *s, struct draft_round *r, size_t most,
                           size_t rows, struct draft_plan lookup)
{
    const struct draft_plan hope =
        weigh(s, DRAFTER_MODEL, &r->guesses[DRAFTER_MODEL], most, rows, s->draft_seconds);
    if (hope.count && (hope.gain > lookup.gain || !lookup.count))
        return min_size(hope.count + 1, most); /* The extra draft is only scored. */
    return !lookup.count && (double)++r->rested * PROBE_SHARE * s->scale > s->draft_seconds;
}

static struct draft_plan weigh_guess(const struct speculation *s, const struct draft_round *r,
                                     enum drafter_role role, size_t most, size_t rows)
{
    return weigh(s, role, &r->guesses[role], min_size(r->guesses[role].count, most), rows, 0);
}

size_t speculation_plan(struct speculation *s, struct draft_round *r,
                        const struct draft_request *request, size_t rows)
{
    const struct drafter *model = s->drafters[DRAFTER_MODEL];
    for (enum drafter_role role = 0; role < DRAFTER_ROLES; role++)
        score(s, role, &r->guesses[role], request);
    if (s->drafters[DRAFTER_LOOKUP])
        look_up(s->drafters[DRAFTER_LOOKUP], &r->guesses[DRAFTER_LOOKUP], *request);
    if (!model || !request->memory.segment.position || r->suspended)
        return 0;
    return worth_asking(s, r, min_size(request->most, model->max_drafts), rows,
                        weigh_guess(s, r, DRAFTER_LOOKUP, request->most, rows));
}

/* Each stream is charged its share of the time. */
void speculation_propose(struct speculation *s, struct draft_round *const *rounds,
                         struct draft_request *requests, size_t count)
{
    struct drafter *d = s->drafters[DRAFTER_MODEL];
    struct trit_error err;
    for (size_t i = 0; i < count; i++)
        requests[i].drafts = rounds[i]->guesses[DRAFTER_MODEL].tokens;
    const double started = clock_seconds();
    const bool failed = d->propose(d, requests, count, &err);
    learn_time(&s->draft_seconds, (clock_seconds() - started) / (double)count);
    for (size_t i = 0; i < count; i++) {
        rounds[i]->guesses[DRAFTER_MODEL].count = failed ? 0 : requests[i].n_drafts;
        rounds[i]->suspended = failed;
        rounds[i]->rested = 0;
    }
    if (failed)
        log_printf(&s->log, "drafting is suspended for this reply: %s", err.message);
}

size_t speculation_choose(const struct speculation *s, struct draft_round *r, size_t most,
                          size_t rows)
{
    const struct draft_plan lookup = weigh_guess(s, r, DRAFTER_LOOKUP, most, rows);
    const struct draft_plan own = weigh_guess(s, r, DRAFTER_MODEL, most, rows);
    const bool takes_own = own.gain > lookup.gain || !lookup.count;
    const size_t count = takes_own ? own.count : lookup.count;
    memcpy(r->drafts, r->guesses[takes_own ? DRAFTER_MODEL : DRAFTER_LOOKUP].tokens,
           count * sizeof *r->drafts);
    return count;
}
