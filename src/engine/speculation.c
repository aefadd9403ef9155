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
/* A drafter that has not paid gets this part of the time. */
static const double PROBE_SHARE = 0.01;
/* A reply counts as copying while lookup foresees most of its last 16 tokens or so. */
static const double COPIED_RATE = 1.0 / 16, MOSTLY_COPIED = 0.5;

enum {
    FIRST_PASSES = 3,   /* This many are timed before anything is drafted. */
    LONG_QUOTATION = 8, /* A shorter match may be chance. */
    LONGEST_EDIT = 32,  /* After this many other tokens, a quotation is not expected to resume. */
};

/* A model's drafts get worse along its block, whereas a quotation gets surer the longer it runs.
 * The first ranks stand for one length each, and the others for several. */
static size_t rank_of(size_t length)
{
    enum { SINGLE = 8, STEP = 4 };
    return length < SINGLE ? length : min_size(SINGLE + (length - SINGLE) / STEP, MAX_DRAFTS - 1);
}

static void assume_odds(struct speculation *s)
{
    for (size_t length = 0; length <= LOOKUP_MAX_MATCH; length++) {
        s->odds[DRAFT_OF_MODEL][rank_of(length)] = 0.8;
        s->odds[DRAFT_QUOTED][rank_of(length)] = 1 - 1.5 / fmax((double)length, 2);
        s->odds[DRAFT_IN_NEW_TEXT][rank_of(length)] = s->odds[DRAFT_QUOTED][rank_of(length)];
        s->odds[DRAFT_RESUMED][rank_of(length)] = 1 - 1 / ((double)length + 2);
    }
}

static double shape_of(const struct speculation *s, size_t rows)
{
    return fmax(1, 1 + s->row_cost * (double)(rows - 1) + s->excess[rows]);
}

static void describe(struct speculation *s)
{
    if (s->drafter)
        snprintf(s->name, sizeof s->name, "%s%s", s->drafter->kind, s->looks_up ? "+ngram" : "");
    else
        snprintf(s->name, sizeof s->name, "%s", s->looks_up ? "ngram" : "off");
}

int speculation_init(struct speculation *s, struct model *m,
                     const struct trit_model_options *options, struct trit_error *err)
{
    const enum trit_speculation wanted = options->speculation;
    s->log = options->log;
    s->most = options->drafts_max ? min_size(options->drafts_max, MAX_DRAFTS) : MAX_DRAFTS;
    s->most = wanted == TRIT_SPEC_OFF ? 0 : s->most;
    s->least = options->drafts_min;
    s->looks_up = wanted == TRIT_SPEC_AUTO || wanted == TRIT_SPEC_NGRAM;
    assume_odds(s);
    s->row_cost = ROW_COST;

    int rc = 0;
    if (wanted != TRIT_SPEC_OFF && wanted != TRIT_SPEC_NGRAM)
        rc = drafter_open(&s->drafter, m, options->drafter, wanted, err);
    describe(s);
    return rc;
}

void speculation_replace(struct speculation *s, struct drafter *drafter)
{
    speculation_free(s);
    s->drafter = drafter;
    s->looks_up = false;
    describe(s);
}

void speculation_free(struct speculation *s)
{
    if (s->drafter)
        s->drafter->free(s->drafter);
    history_forget(&s->history, NULL);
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

/* A model's first passes are slow, so the scale starts as the least of several. */
static void learn_scale(struct speculation *s, double sample)
{
    if (s->timed >= FIRST_PASSES)
        learn_time(&s->scale, sample);
    else if (!s->timed++ || sample < s->scale)
        s->scale = sample;
    s->row_cost += FADE_RATE * (ROW_COST - s->row_cost);
    for (size_t rows = 2; rows <= TIMED_ROWS; rows++)
        s->excess[rows] -= FADE_RATE * s->excess[rows];
}

/* Most of a surprise is put down to the cost of a row, which all sizes share. So one slow pass does
 * not make its size look bad, and sizes that have not been tried follow the others. */
static void learn_shape(struct speculation *s, size_t rows, double sample)
{
    const double expected = shape_of(s, rows), further = (double)(rows - 1);
    const double surprise = fmin(sample - expected, expected / 4);
    s->row_cost = fmax(0, s->row_cost + TIME_RATE * surprise * further / (further * further + 4));
    s->excess[rows] += TIME_RATE / 2 * surprise;
}

void speculation_time_pass(struct speculation *s, size_t rows, size_t n_drafts, double seconds)
{
    if (rows > TIMED_ROWS)
        return;
    if (n_drafts && s->timed >= FIRST_PASSES)
        learn_shape(s, rows, seconds / s->scale);
    else
        learn_scale(s, seconds / shape_of(s, rows));
}

void speculation_time_rollback(struct speculation *s, double seconds)
{
    learn_time(&s->rollback_seconds, seconds);
}

/* Returns how many of the guess's tokens are known to have been right. */
static size_t score(struct speculation *s, struct guess *g, const struct draft_request *request)
{
    size_t right = 0;
    for (bool hit = true; hit && right < g->count && g->position + right < request->count;) {
        double *odds = &s->odds[g->kind][rank_of(g->matched + right)];
        hit = g->tokens[right] == request->tokens[g->position + right];
        *odds += ODDS_RATE * (hit - *odds);
        right += hit;
    }
    *g = (struct guess){.position = request->count};
    return right;
}

/* Choosing */

struct draft_plan {
    size_t count;
    double gain; /* This is the speed relative to that without drafts. */
};

static double pass_seconds(const struct speculation *s, size_t rows)
{
    return s->scale * shape_of(s, rows);
}

/* Finds the best number of a guess's first `most` drafts, if getting them takes `seconds`. */
static struct draft_plan weigh(const struct speculation *s, const struct guess *g, size_t most,
                               size_t rows, double seconds)
{
    struct draft_plan best = {0, MARGIN};
    double tokens = (double)rows, chance = 1;
    for (size_t n = 1; s->timed >= FIRST_PASSES && n <= most && rows + n <= TIMED_ROWS; n++) {
        chance *= s->odds[g->kind][rank_of(g->matched + n - 1)];
        tokens += chance;
        const double gain = tokens / (double)rows * pass_seconds(s, rows) /
                            (pass_seconds(s, rows + n) + seconds + s->rollback_seconds);
        if (gain > best.gain)
            best = (struct draft_plan){n, gain};
    }
    best.count = max_size(best.count, min_size(s->least, most));
    return best;
}

static void learn_copied(struct draft_round *r, size_t foreseen, size_t added)
{
    for (size_t i = 0; i < min_size(added, MAX_TENTATIVE); i++)
        r->copied += COPIED_RATE * ((i < foreseen) - r->copied);
}

static enum draft_kind kind_of_lookup(const struct draft_round *r)
{
    if (r->copied < MOSTLY_COPIED)
        return DRAFT_IN_NEW_TEXT;
    return r->quoted.resumes ? DRAFT_RESUMED : DRAFT_QUOTED;
}

static void look_up(struct speculation *s, struct draft_round *r,
                    const struct draft_request *request, const struct tenant *tenant)
{
    const struct sources sources = {request->tokens, request->count,
                                    tenant ? history_of(&s->history, tenant) : NULL};
    struct guess *g = &r->lookup;
    const size_t added = request->count - g->position, right = score(s, g, request);
    learn_copied(r, right, added);
    if (r->quoted.matched + right >= LONG_QUOTATION || (r->quoted.resumes && right > 1)) {
        r->left = r->quoted;
        r->left.place += right;
        r->left_at = request->count;
    } else if (request->count > r->left_at + LONGEST_EDIT) {
        r->left = (struct quote){0};
    }
    r->quoted = lookup_find(&sources, r->left);
    g->count = lookup_copy(&sources, r->quoted, g->tokens, request->most);
    g->kind = kind_of_lookup(r);
    g->matched = r->quoted.matched;
}

/* Returns how many drafts to ask of the model's drafter: those that would beat lookup, or now and
 * then one, to see whether the text has become easier. */
static size_t worth_asking(const struct speculation *s, struct draft_round *r, size_t most,
                           size_t rows, struct draft_plan lookup)
{
    const struct draft_plan hope = weigh(s, &r->own, most, rows, s->draft_seconds);
    if (hope.count && (hope.gain > lookup.gain || !lookup.count))
        return min_size(hope.count + 1, most); /* The extra draft is only scored. */
    return !lookup.count && (double)++r->rested * PROBE_SHARE * s->scale > s->draft_seconds;
}

static struct draft_plan weigh_guess(const struct speculation *s, const struct guess *g,
                                     size_t most, size_t rows)
{
    return weigh(s, g, min_size(g->count, most), rows, 0);
}

size_t speculation_plan(struct speculation *s, struct draft_round *r,
                        const struct draft_request *request, const struct tenant *tenant,
                        size_t rows)
{
    score(s, &r->own, request);
    if (s->looks_up)
        look_up(s, r, request, tenant);
    if (!s->drafter || !request->memory.segment.position || r->suspended)
        return 0;
    return worth_asking(s, r, min_size(request->most, s->drafter->max_drafts), rows,
                        weigh_guess(s, &r->lookup, request->most, rows));
}

/* Each stream is charged its share of the time. */
void speculation_propose(struct speculation *s, struct draft_round *const *rounds,
                         struct draft_request *requests, size_t count)
{
    struct drafter *d = s->drafter;
    struct trit_error err;
    for (size_t i = 0; i < count; i++)
        requests[i].drafts = rounds[i]->own.tokens;
    const double started = clock_seconds();
    const bool failed = d->propose(d, requests, count, &err);
    learn_time(&s->draft_seconds, (clock_seconds() - started) / (double)count);
    for (size_t i = 0; i < count; i++) {
        rounds[i]->own.count = failed ? 0 : requests[i].n_drafts;
        rounds[i]->suspended = failed;
        rounds[i]->rested = 0;
    }
    if (failed)
        log_printf(&s->log, "drafting is suspended for this reply: %s", err.message);
}

size_t speculation_choose(const struct speculation *s, struct draft_round *r, size_t most,
                          size_t rows)
{
    const struct draft_plan lookup = weigh_guess(s, &r->lookup, most, rows);
    const struct draft_plan own = weigh_guess(s, &r->own, most, rows);
    const bool takes_own = own.gain > lookup.gain || !lookup.count;
    const size_t count = takes_own ? own.count : lookup.count;
    memcpy(r->drafts, takes_own ? r->own.tokens : r->lookup.tokens, count * sizeof *r->drafts);
    return count;
}
