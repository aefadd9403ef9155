#include "model/placement/ranking.h"

#include <math.h>

enum { PROMPT_TOKENS = 512, REPLY_TOKENS = 128 };
static const double LEAST_GAIN = 1.1, CLEAR_GAIN = 3;

/* These are the seconds that a token takes in the whole model. */
struct prediction {
    double prefill, decode;
};

/* The head goes with the last layer, costs what so many weights of a layer do, and is run once for
 * a whole prompt. A NULL `gpu` is the CPU alone. */
static struct prediction predict(const struct candidate *gpu, const struct layer_times *cpu,
                                 const struct model_shape *shape)
{
    const struct layer_times *last = gpu ? &gpu->times : cpu, *first = cpu ? cpu : last;
    const double on_last = (double)(gpu ? gpu->layers : shape->layers);
    const double on_first = (double)shape->layers - on_last;
    const double head =
        (double)shape->vocabulary * (double)shape->embd / model_shape_layer_weights(shape);
    return (struct prediction){
        .prefill = on_first * first->prefill + on_last * last->prefill,
        .decode = on_first * first->decode + (on_last + head) * last->decode + last->round_trip,
    };
}

static double request_seconds(struct prediction p)
{
    return PROMPT_TOKENS * p.prefill + REPLY_TOKENS * p.decode;
}

bool is_clear_winner(const struct candidate *c, const struct layer_times *cpu,
                     const struct model_shape *shape)
{
    return cpu && !c->fault.status && c->device->memory.own && c->layers == shape->layers &&
           CLEAR_GAIN * request_seconds(predict(c, cpu, shape)) <
               request_seconds(predict(NULL, cpu, shape));
}

static void put_rate(struct bytes *why, double seconds)
{
    bytes_printf(why, 1 / seconds < 10 ? "%.2g" : "%.0f", 1 / seconds);
}

static void put_rates(struct bytes *why, struct prediction p)
{
    put_rate(why, p.prefill);
    bytes_puts(why, " and ");
    put_rate(why, p.decode);
}

static void put_name(struct bytes *why, const struct device *d)
{
    bytes_printf(why, *d->model ? "%s (%s)" : "%s%s", d->model, d->name);
}

static void put_others(struct bytes *why, const struct candidate *candidates, size_t count,
                       const struct candidate *chosen, const struct layer_times *cpu,
                       const struct model_shape *shape)
{
    for (const struct candidate *c = candidates; c < candidates + count; c++) {
        if (c == chosen || c->fault.status)
            continue;
        bytes_puts(why, ", against ");
        put_rates(why, predict(c, cpu, shape));
        bytes_puts(why, " on ");
        put_name(why, c->device);
    }
    if (chosen && cpu) {
        bytes_puts(why, ", against ");
        put_rates(why, predict(NULL, cpu, shape));
        bytes_puts(why, " on the CPU");
    }
}

/* An error may start with the device's name and end with advice to use the CPU, which "auto" has
 * weighed already. */
static void put_fault(struct bytes *why, const struct candidate *c)
{
    const char *text = c->fault.message, *name = c->device->model;
    if (*name && span_starts_with(span_of(text), name) && !strncmp(text + strlen(name), ": ", 2))
        text += strlen(name) + 2;
    const char *advice = strstr(text, "--device cpu") ? strrchr(text, ';') : NULL;
    bytes_append(why, text, advice ? (size_t)(advice - text) : strlen(text));
}

static void put_faults(struct bytes *why, const struct candidate *candidates, size_t count)
{
    for (const struct candidate *c = candidates; c < candidates + count; c++)
        if (c->fault.status) {
            bytes_puts(why, "; not ");
            put_name(why, c->device);
            bytes_puts(why, ": ");
            put_fault(why, c);
        }
}

const struct candidate *rank_candidates(const struct candidate *candidates, size_t count,
                                        const struct layer_times *cpu,
                                        const struct model_shape *shape, struct bytes *why)
{
    const struct candidate *best = NULL;
    double least = cpu ? request_seconds(predict(NULL, cpu, shape)) / LEAST_GAIN : INFINITY;
    for (const struct candidate *c = candidates; c < candidates + count; c++)
        if (!c->fault.status && request_seconds(predict(c, cpu, shape)) < least) {
            least = request_seconds(predict(c, cpu, shape));
            best = c;
        }
    bytes_puts(why, "auto chose ");
    if (best)
        put_name(why, best->device);
    else
        bytes_puts(why, "the CPU");
    if (best || cpu) {
        bytes_puts(why, ", which should read and write about ");
        put_rates(why, predict(best, cpu, shape));
        bytes_puts(why, " tokens a second");
        put_others(why, candidates, count, best, cpu, shape);
    }
    put_faults(why, candidates, count);
    return best;
}
