/* Applies the biases and penalties, and hands the row to the filters. The caller's logits are never
 * written: a block that holds a biased or penalised token is read from a private copy. */
#include "engine/sample/sampler.h"

#include <assert.h>
#include <float.h>
#include <math.h>
#include <stdlib.h>

#include "engine/sample/dry.h"
#include "engine/sample/random.h"
#include "engine/sample/shortlist.h"

/* These candidates beyond top-k stand in for those that are forbidden or penalised. */
enum { FEW_SPARES = 8, MANY_SPARES = 64 };

struct sampler {
    struct sampling settings; /* Its lists are the caller's, and are not kept. */
    struct logit_row row;

    /* These are by token. Only the entries of patched blocks are ever touched. */
    float *bias;
    uint32_t *uses; /* It counts a token's uses within the penalties' window. */
    float *patched;
    uint32_t *patches; /* It counts the reasons to patch each block. */

    int32_t *window; /* This is a ring, or NULL if no token ever leaves the window. */
    size_t window_size, accepted;
    struct dry *dry;                  /* NULL if DRY is off */
    float *heap;                      /* It holds top_k values, or is NULL if top-k is off. */
    struct shortlist_item *shortlist; /* NULL if typical and XTC are off */

    struct sampler_needs needs;
    int32_t named[SAMPLER_MAX_NAMED];
};

static bool has_penalties(const struct sampling *s)
{
    return s->penalty_last_n &&
           (s->repeat_penalty != 1 || s->presence_penalty != 0 || s->frequency_penalty != 0);
}

static bool has_top_k(const struct sampling *s, size_t vocabulary)
{
    return s->top_k > 0 && (size_t)s->top_k < vocabulary;
}

/* Whether the pick is always the first token with the best logit. */
static bool is_greedy(const struct sampling *s)
{
    return s->top_k == 1 || ((s->temperature == 0 || s->top_p == 0) && !shortlist_is_needed(s));
}

size_t sampler_bytes(const struct sampling *settings, size_t vocabulary, size_t context)
{
    size_t n_blocks = ceil_div(vocabulary, ROW_BLOCK), padded = n_blocks * ROW_BLOCK;
    size_t last_n = settings->penalty_last_n > 0 ? (size_t)settings->penalty_last_n : 0;
    return sizeof(struct sampler) + padded * (2 * sizeof(float) + sizeof(uint32_t)) +
           n_blocks * (sizeof(uint32_t) + sizeof(float *) + sizeof(float) + sizeof(double)) +
           min_size(last_n, context) * sizeof(int32_t) +
           (has_top_k(settings, vocabulary) ? (size_t)settings->top_k * sizeof(float) : 0) +
           (shortlist_is_needed(settings) ? padded * sizeof(struct shortlist_item) : 0) +
           (dry_is_on(settings) ? dry_bytes(settings, vocabulary, context) : 0);
}

static bool allocate(struct sampler *s, const struct tokenizer *tokenizer, size_t context)
{
    const struct sampling *p = &s->settings;
    struct logit_row *row = &s->row;
    size_t padded = row->n_blocks * ROW_BLOCK;
    s->bias = calloc(padded, sizeof *s->bias);
    s->uses = calloc(padded, sizeof *s->uses);
    s->patched = calloc(padded, sizeof *s->patched);
    s->patches = calloc(row->n_blocks, sizeof *s->patches);
    row->blocks = calloc(row->n_blocks, sizeof *row->blocks);
    row->peaks = calloc(row->n_blocks, sizeof *row->peaks);
    row->cumulative = calloc(row->n_blocks, sizeof *row->cumulative);
    bool ok = s->bias && s->uses && s->patched && s->patches && row->blocks && row->peaks &&
              row->cumulative;

    if (ok && has_penalties(p) && p->penalty_last_n > 0 && (size_t)p->penalty_last_n < context) {
        s->window_size = (size_t)p->penalty_last_n;
        s->window = calloc(s->window_size, sizeof *s->window);
        ok = s->window;
    }
    if (ok && has_top_k(p, row->vocabulary)) {
        s->heap = calloc((size_t)p->top_k, sizeof *s->heap);
        ok = s->heap;
    }
    if (ok && shortlist_is_needed(p)) {
        s->shortlist = calloc(padded, sizeof *s->shortlist);
        ok = s->shortlist;
    }
    if (ok && dry_is_on(p)) {
        s->dry = dry_new(p, tokenizer, row->vocabulary, context);
        ok = s->dry;
    }
    return ok;
}

static bool is_token(const struct sampler *s, int32_t token)
{
    return token >= 0 && (size_t)token < s->row.vocabulary;
}

static int add_biases(struct sampler *s, struct trit_error *err)
{
    for (size_t i = 0; i < s->settings.n_biases; i++) {
        struct logit_bias b = s->settings.biases[i];
        if (!is_token(s, b.token))
            return fail(err, TRIT_E_ARGUMENT, "logit bias: token %d is not between 0 and %zu",
                        b.token, s->row.vocabulary - 1);
        s->bias[b.token] += b.bias;
        s->patches[b.token / ROW_BLOCK]++;
    }
    return 0;
}

/* A token that is neither among the best nor named must be one that no setting can raise. */
static struct sampler_needs find_needs(struct sampler *s)
{
    const struct sampling *p = &s->settings;
    const struct sampler_needs whole_row = {0};
    bool greedy = is_greedy(p), lowers = has_penalties(p) || s->dry || p->n_biases;
    bool raises = (s->dry && p->dry_multiplier < 0) ||
                  (has_penalties(p) &&
                   (p->repeat_penalty < 1 || p->presence_penalty < 0 || p->frequency_penalty < 0));
    size_t n_top = (greedy ? 1 : (size_t)p->top_k) + (lowers ? MANY_SPARES : FEW_SPARES);
    if (raises || (!greedy && (!s->heap || p->top_n_sigma > 0)) || n_top > SAMPLER_MAX_TOP ||
        n_top >= s->row.vocabulary)
        return whole_row;

    struct sampler_needs needs = {n_top, s->named, 0};
    for (size_t i = 0; i < p->n_biases; i++) {
        if (p->biases[i].bias <= 0)
            continue;
        if (needs.n_named == SAMPLER_MAX_NAMED)
            return whole_row;
        s->named[needs.n_named++] = p->biases[i].token;
    }
    return needs;
}

int sampler_new(struct sampler **out, const struct sampling *settings,
                const struct tokenizer *tokenizer, size_t vocabulary, size_t context,
                struct trit_error *err)
{
    int rc = sampling_check(settings, err);
    if (rc)
        return rc;
    struct sampler *s = calloc(1, sizeof *s);
    if (!s)
        return fail_nomem(err);
    s->settings = *settings;
    s->row.vocabulary = vocabulary;
    s->row.n_blocks = ceil_div(vocabulary, ROW_BLOCK);
    rc = allocate(s, tokenizer, context) ? add_biases(s, err) : fail_nomem(err);
    if (rc) {
        sampler_free(s);
        return rc;
    }
    s->patches[s->row.n_blocks - 1]++; /* The last block is copied so that it can be padded. */
    s->needs = find_needs(s);
    s->settings.biases = NULL;
    s->settings.dry_breakers = NULL;
    *out = s;
    return 0;
}

void sampler_free(struct sampler *s)
{
    if (!s)
        return;
    free(s->bias);
    free(s->uses);
    free(s->patched);
    free(s->patches);
    free(s->row.blocks);
    free(s->row.peaks);
    free(s->row.cumulative);
    free(s->window);
    dry_free(s->dry);
    free(s->heap);
    free(s->shortlist);
    free(s);
}

void sampler_forbid(struct sampler *s, int32_t token)
{
    if (is_token(s, token)) {
        s->bias[token] = -INFINITY;
        s->patches[token / ROW_BLOCK]++;
    }
}

void sampler_accept(struct sampler *s, int32_t token)
{
    if (!is_token(s, token))
        return;
    if (s->dry)
        dry_accept(s->dry, token);
    if (!has_penalties(&s->settings))
        return;
    if (s->window) {
        int32_t *slot = &s->window[s->accepted % s->window_size];
        if (s->accepted >= s->window_size) {
            s->uses[*slot]--;
            s->patches[*slot / ROW_BLOCK]--;
        }
        *slot = token;
    }
    s->accepted++;
    s->uses[token]++;
    s->patches[token / ROW_BLOCK]++;
}

struct sampler_needs sampler_needs(const struct sampler *s)
{
    return s->needs;
}

/* Adjusting the logits */

static float adjust(const struct sampler *s, size_t token, float logit)
{
    const struct sampling *p = &s->settings;
    float x = logit + s->bias[token];
    if (s->uses[token]) {
        x = x > 0 ? x / p->repeat_penalty : x * p->repeat_penalty;
        x -= (float)s->uses[token] * p->frequency_penalty + p->presence_penalty;
    }
    return x;
}

/* Points a block at its private copy. Without `logits`, no token of the copy is possible. */
static void patch_block(struct sampler *s, const float *logits, size_t block)
{
    size_t first = block * ROW_BLOCK, known = logits ? s->row.vocabulary : 0;
    for (size_t i = first; i < first + ROW_BLOCK; i++)
        s->patched[i] = i < known ? adjust(s, i, logits[i]) : -INFINITY;
    s->row.blocks[block] = s->patched + first;
}

/* Returns the token's place in the private copy of its block, which it makes if there is none. */
static float *patch_token(struct sampler *s, const float *logits, int32_t token)
{
    assert(is_token(s, token));
    size_t block = (size_t)token / ROW_BLOCK;
    if (s->row.blocks[block] != s->patched + block * ROW_BLOCK)
        patch_block(s, logits, block);
    return &s->patched[token];
}

static void apply_dry(struct sampler *s, const float *logits)
{
    const struct logit_bias *penalties = NULL;
    size_t count = s->dry ? dry_penalties(s->dry, &penalties) : 0;
    for (size_t i = 0; i < count; i++)
        *patch_token(s, logits, penalties[i].token) += penalties[i].bias;
}

/* Picking */

/* Picks from the adjusted row, which may lack tokens whose logits are at most `cut`. */
static int32_t pick(struct sampler *s, float cut, size_t position)
{
    const struct sampling *p = &s->settings;
    struct logit_row *row = &s->row;
    int32_t best = row_survey(row);
    if (isinf(row->top) || is_greedy(p))
        return row->top > cut || cut == -INFINITY ? best : SAMPLER_NEEDS_ROW;

    float floor = s->heap ? row_top_k_floor(row, s->heap, (size_t)p->top_k) : -FLT_MAX;
    if (floor <= cut)
        return SAMPLER_NEEDS_ROW;
    if (p->top_n_sigma > 0)
        floor = fmaxf(floor, row_sigma_floor(row, p->top_n_sigma));
    uint64_t random = random_start(p->seed, position);
    return s->shortlist ? shortlist_draw(s->shortlist, row, p, floor, &random)
                        : row_draw(row, p, floor, &random);
}

int32_t sampler_pick(struct sampler *s, const float *logits, size_t position)
{
    for (size_t b = 0; b < s->row.n_blocks; b++) {
        if (s->patches[b])
            patch_block(s, logits, b);
        else
            s->row.blocks[b] = logits + b * ROW_BLOCK;
    }
    apply_dry(s, logits);
    return pick(s, -INFINITY, position);
}

static void place_candidate(struct sampler *s, int32_t token, float logit)
{
    float *place = patch_token(s, NULL, token);
    *place = adjust(s, (size_t)token, logit);
}

int32_t sampler_pick_among(struct sampler *s, const struct sampler_candidates *candidates,
                           size_t position)
{
    if (!s->needs.n_top || !candidates->n_top)
        return SAMPLER_NEEDS_ROW;
    for (size_t b = 0; b < s->row.n_blocks; b++)
        s->row.blocks[b] = NULL;
    float cut = INFINITY;
    for (size_t i = 0; i < candidates->n_top; i++) {
        place_candidate(s, candidates->top_tokens[i], candidates->top_logits[i]);
        cut = fminf(cut, candidates->top_logits[i]);
    }
    for (size_t i = 0; i < s->needs.n_named; i++)
        place_candidate(s, s->named[i], candidates->named_logits[i]);
    apply_dry(s, NULL);
    return pick(s, cut, position);
}
