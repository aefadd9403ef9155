/* The stage that times what bounds a device: copies, launches, and the largest product. */
#include <stdlib.h>

#include "tools/doctor/product.h"
#include "tools/doctor/stages.h"

enum { COPIED_BYTES = 256 << 20, FEW_BYTES = 1 << 20, LAUNCHES = 500, FEW_LAUNCHES = 8 };

struct bench {
    struct backend *b;
    struct buffer *buffers[2];
    void *host;
    size_t bytes, launches;
};

static int copy(void *job, struct trit_error *err)
{
    const struct bench *t = job;
    t->b->copy(t->b, t->buffers[1], 0, t->buffers[0], 0, t->bytes);
    return t->b->finish(t->b, err);
}

static int upload(void *job, struct trit_error *err)
{
    const struct bench *t = job;
    t->b->write(t->b, t->buffers[0], 0, t->host, t->bytes);
    return t->b->finish(t->b, err);
}

static int download(void *job, struct trit_error *err)
{
    const struct bench *t = job;
    t->b->read(t->b, t->host, t->buffers[0], 0, t->bytes);
    return t->b->finish(t->b, err);
}

/* Each launch norms one short row, which the one before has written. */
static int launch(void *job, struct trit_error *err)
{
    const struct bench *t = job;
    const struct rows row = {t->buffers[0], 0, HEAD_UNIT, HEAD_UNIT};
    for (size_t i = 0; i < t->launches; i++)
        t->b->normalize(t->b, &(struct normalization){row, row, t->buffers[1], NULL, 1}, 1);
    return t->b->finish(t->b, err);
}

static int report_transfers(const struct exam *e, const char *variant, struct bench *t,
                            double budget, struct trit_error *err)
{
    static timed_work *const works[] = {upload, copy, download, launch};
    double seconds[COUNT_OF(works)], round_trip;
    int rc = time_round_trip(t->b, budget, &round_trip, err);
    for (size_t i = 0; !rc && i < COUNT_OF(works); i++)
        rc = time_best(works[i], t, budget, &seconds[i], err);
    if (rc)
        return rc;
    const double gigabytes = (double)t->bytes / 1e9;
    const struct json_field fields[] = {
        {"variant", json_string(variant)},
        {"copy GB/s, read and written", exam_figure(2 * gigabytes / seconds[1])},
        {"upload GB/s", exam_figure(gigabytes / seconds[0])},
        {"download GB/s", exam_figure(gigabytes / seconds[2])},
        {"launch us", exam_figure(1e6 * seconds[3] / (double)t->launches)},
        {"round trip us", exam_figure(1e6 * round_trip)},
    };
    return exam_row(e, "transfers", fields, COUNT_OF(fields), err);
}

static int time_transfers(const struct exam *e, struct backend *b, const char *variant,
                          const struct capacity *c, struct trit_error *err)
{
    struct bench t = {.b = b,
                      .bytes = c->small || c->memory / 4 < COPIED_BYTES ? FEW_BYTES : COPIED_BYTES,
                      .launches = c->small ? FEW_LAUNCHES : LAUNCHES};
    t.buffers[0] = b->buffer_new(b, t.bytes);
    t.buffers[1] = b->buffer_new(b, t.bytes);
    t.host = malloc(t.bytes);
    if (t.host)
        memset(t.host, 0x3c, t.bytes);
    int rc = t.buffers[0] && t.buffers[1] && t.host
                 ? b->reserve(b, &(struct workload){.rows = 1, .width = HEAD_UNIT}, err)
                 : fail_nomem(err);
    if (!rc)
        rc = report_transfers(e, variant, &t, exam_budget(c), err);
    b->buffer_free(b, t.buffers[0]);
    b->buffer_free(b, t.buffers[1]);
    free(t.host);
    return rc;
}

/* At full size it is the 27B's largest product, on more weights than a cache holds. */
static int time_packing(const struct exam *e, struct backend *b, const char *variant,
                        enum packing packing, const struct capacity *c, struct trit_error *err)
{
    static const size_t full[] = {1, 4, 16, 512}, few[] = {1, 4, 16};
    const size_t matrices = exam_is_of_cpu(e) || c->memory < (uint64_t)2 << 30 ? 4 : MOST_MATRICES;
    const struct timed_product p =
        c->small ? (struct timed_product){packing, 512, 256, 1, few, COUNT_OF(few)}
                 : (struct timed_product){packing, 5120, 17408, matrices, full, COUNT_OF(full)};
    double seconds[COUNT_OF(full)];
    int rc = time_product(b, &p, exam_budget(c), seconds, err);
    for (size_t i = 0; !rc && i < p.n_batches; i++) {
        const double bytes = (double)(packing_row_bytes(packing, p.width) * p.height);
        const double work = (double)(p.width * p.height) * (double)p.batches[i];
        const struct json_field fields[] = {
            {"variant", json_string(variant)},
            {"packing", json_string(packing_info(packing)->name)},
            {"width", json_size(p.width)},
            {"height", json_size(p.height)},
            {"rows", json_size(p.batches[i])},
            {"us", exam_figure(1e6 * seconds[i])},
            {"weights GB/s", exam_figure(bytes / seconds[i] / 1e9)},
            {"GMAC/s", exam_figure(work / seconds[i] / 1e9)},
        };
        rc = exam_row(e, "products", fields, COUNT_OF(fields), err);
    }
    return rc;
}

static int time_variant(const struct exam *e, struct backend *b, const char *variant,
                        const struct capacity *c, struct trit_error *err)
{
    static const enum packing packings[] = {PACK_PQ2_0, PACK_Q1_0, PACK_PTQ1_0};
    int rc = time_transfers(e, b, variant, c, err);
    for (size_t i = 0; !rc && i < (e->quick ? 1 : COUNT_OF(packings)); i++)
        rc = time_packing(e, b, variant, packings[i], c, err);
    if (!rc && !exam_is_of_cpu(e) && *gpu_facts(b)->variants)
        rc = exam_note(e, err, "The driver found, for the %s variant: %s", variant,
                       gpu_facts(b)->variants);
    return rc;
}

int examine_limits(const struct exam *e, struct trit_error *err)
{
    struct capacity capacity;
    int rc = exam_capacity(&capacity, e, err);
    for (size_t variant = 0; !rc; variant++) {
        struct backend *b = NULL;
        const char *name;
        rc = exam_open(&b, &name, e, variant, err);
        if (!b)
            break;
        rc = time_variant(e, b, name, &capacity, err);
        b->free(b);
    }
    return rc;
}
