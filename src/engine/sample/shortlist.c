#include "engine/sample/shortlist.h"

#include <assert.h>
#include <math.h>

#include "engine/sample/random.h"

/* No filter leaves a list empty. */
struct shortlist {
    struct shortlist_item *items;
    size_t count;
    float top;    /* This was the best logit at the last weighing. */
    double total; /* This was the sum of the weights. */
};

static bool has_xtc(const struct sampling *s)
{
    return s->xtc_probability > 0 && s->xtc_threshold <= 0.5F;
}

bool shortlist_is_needed(const struct sampling *settings)
{
    return settings->typical_p < 1 || has_xtc(settings);
}

static void gather(struct shortlist *list, const struct logit_row *row, float floor)
{
    for (size_t b = 0; b < row->n_blocks; b++)
        for (size_t i = 0; row->peaks[b] >= floor && i < ROW_BLOCK; i++)
            if (row->blocks[b][i] >= floor)
                list->items[list->count++] = (struct shortlist_item){
                    .token = (int32_t)(b * ROW_BLOCK + i), .logit = row->blocks[b][i]};
}

/* At temperature 0 only the best tokens have any weight. */
static void weigh(struct shortlist *list, float temperature)
{
    assert(list->count);
    struct shortlist_item *end = list->items + list->count;
    list->top = -INFINITY;
    list->total = 0;
    for (const struct shortlist_item *item = list->items; item < end; item++)
        list->top = item->logit > list->top ? item->logit : list->top;
    for (struct shortlist_item *item = list->items; item < end; item++) {
        item->weight = item->logit == list->top ? 1 : expf((item->logit - list->top) / temperature);
        list->total += item->weight;
    }
}

static void keep_between(struct shortlist *list, float floor, float ceiling)
{
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].logit >= floor && list->items[i].logit <= ceiling)
            list->items[kept++] = list->items[i];
    list->count = kept;
}

/* Moves the items of [*from, to) whose rank is at most `limit` to the front of that range and
 * *from past them. Returns their weight. */
static double partition(struct shortlist_item *items, size_t *from, size_t to, float limit)
{
    double weight = 0;
    for (size_t i = *from; i < to; i++) {
        struct shortlist_item item = items[i];
        if (item.rank <= limit) {
            weight += item.weight;
            items[i] = items[*from];
            items[(*from)++] = item;
        }
    }
    return weight;
}

/* Keeps the items of least rank, until they have this share of the weight. A quickselect finds them
 * without a sort. Those before `low` are known to stay, and those from `count` on to go. */
static void keep_share(struct shortlist *list, double share)
{
    double missing = share * list->total;
    uint64_t pivots = 0;
    for (size_t low = 0; low < list->count;) {
        float pivot = list->items[low + next_random(&pivots) % (list->count - low)].rank;
        size_t at = low;
        double better = partition(list->items, &at, list->count, nextafterf(pivot, -INFINITY));
        if (at > low && better >= missing) {
            list->count = at;
            continue;
        }
        missing -= better + partition(list->items, &at, list->count, pivot);
        low = at;
        if (missing <= 0)
            list->count = at;
    }
}

/* A token is typical if its surprise is near the entropy, that is, if its logit is near the mean.
 */
static void keep_typical(struct shortlist *list, float share)
{
    weigh(list, 1);
    double mean = 0;
    for (size_t i = 0; i < list->count; i++)
        mean += list->items[i].weight / list->total * list->items[i].logit;
    for (size_t i = 0; i < list->count; i++)
        list->items[i].rank = (float)fabs(list->items[i].logit - mean);
    keep_share(list, share);
}

static void keep_likeliest(struct shortlist *list, float top_p, float min_p)
{
    weigh(list, 1);
    for (size_t i = 0; i < list->count; i++)
        list->items[i].rank = -list->items[i].logit;
    if (top_p < 1)
        keep_share(list, top_p);
    keep_between(list, list->top + logf(min_p), INFINITY);
}

static void exclude_top_choices(struct shortlist *list, float threshold)
{
    weigh(list, 1);
    float ceiling = INFINITY;
    for (size_t i = 0; i < list->count; i++)
        if (list->items[i].weight >= threshold * list->total)
            ceiling = fminf(ceiling, list->items[i].logit);
    keep_between(list, -INFINITY, ceiling);
}

static int32_t draw(struct shortlist *list, float temperature, uint64_t *random)
{
    weigh(list, temperature);
    double left = next_uniform(random) * list->total;
    int32_t first_best = INT32_MAX;
    for (const struct shortlist_item *item = list->items; item < list->items + list->count;
         item++) {
        left -= item->weight;
        if (temperature > 0 && left < 0)
            return item->token;
        if (item->logit == list->top && item->token < first_best)
            first_best = item->token;
    }
    return first_best;
}

int32_t shortlist_draw(struct shortlist_item *items, const struct logit_row *row,
                       const struct sampling *settings, float floor, uint64_t *random)
{
    struct shortlist list = {.items = items};
    /* If no filter comes before min-p, the tokens that it drops need not be gathered. */
    if (settings->typical_p >= 1 && settings->top_p >= 1)
        floor = fmaxf(floor, row->top + logf(settings->min_p));
    gather(&list, row, floor);
    if (settings->typical_p < 1)
        keep_typical(&list, settings->typical_p);
    keep_likeliest(&list, settings->top_p, settings->min_p);
    if (has_xtc(settings) && next_uniform(random) < settings->xtc_probability)
        exclude_top_choices(&list, settings->xtc_threshold);
    return draw(&list, settings->temperature, random);
}
