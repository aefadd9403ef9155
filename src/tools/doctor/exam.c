#include "tools/doctor/exam.h"

#include <math.h>
#include <stdarg.h>

#include "base/system.h"
#include "compute/cpu/kernels.h"
#include "tools/doctor/product.h"

/* Below this many multiply-adds a second, four layers of the 27B take 15 s over a prompt. A small
 * product is allowed a lower rate, since launching takes much of its time. */
#define LEAST_RATE 50e9
#define LEAST_SMALL_RATE 10e9

int exam_row(const struct exam *e, const char *table, const struct json_field *fields, size_t count,
             struct trit_error *err)
{
    json_t *row = json_put(json_object(), "table", json_string(table));
    for (size_t i = 0; i < count; i++)
        row = json_put(row, fields[i].key, fields[i].value);
    return e->sink->put(e->sink->user, row, err);
}

int exam_note(const struct exam *e, struct trit_error *err, const char *format, ...)
{
    char text[2048];
    va_list args;
    va_start(args, format);
    vsnprintf(text, sizeof text, format, args);
    va_end(args);
    return e->sink->put(e->sink->user, json_put(json_object(), "note", json_c_string(text)), err);
}

json_t *exam_figure(double value)
{
    return isfinite(value) ? json_real(value) : json_null();
}

json_t *exam_result(int rc, const struct trit_error *why)
{
    struct trit_error line;
    error_set(&line, rc, "FAILED: %s", why->message);
    return json_c_string(rc ? line.message : "ok");
}

bool exam_is_of_cpu(const struct exam *e)
{
    return !strcmp(e->device, "cpu");
}

/* A set that the CPU lacks opens as a lower one. The scalar set counts only if it is the best. */
static int open_cpu(struct backend **out, const struct exam *e, size_t variant,
                    struct trit_error *err)
{
    size_t sets = 0, found = 0;
    while (kernels_set_name(sets))
        sets++;
    while (sets-- > (found ? 1 : 0)) {
        const int rc = backend_open_cpu(out, e->workers, kernels_set_name(sets), err);
        if (rc || (!strcmp((*out)->kernels, kernels_set_name(sets)) && found++ == variant))
            return rc;
        (*out)->free(*out);
        *out = NULL;
    }
    return 0;
}

int exam_open(struct backend **out, const char **name, const struct exam *e, size_t variant,
              struct trit_error *err)
{
    struct gpu_options options = {.workers = e->workers, .plain = variant == 1};
    *out = NULL;
    *name = options.plain ? "plain" : "chosen";
    if (gpu_parse_name(e->device, &options))
        return variant > 1 ? 0 : backend_open_gpu(out, &options, err);
    const int rc = open_cpu(out, e, variant, err);
    *name = *out ? (*out)->kernels : NULL;
    return rc;
}

/* A small product comes first, since the large one could take an emulator minutes. A quick report
 * asks no more than that. */
static int measure_rate(struct capacity *c, struct backend *b, bool quick, struct trit_error *err)
{
    static const struct {
        size_t width, height, rows;
        double least_rate;
    } sizes[] = {{1024, 2048, 32, LEAST_SMALL_RATE}, {5120, 4096, 256, LEAST_RATE}};
    int rc = 0;
    for (size_t i = 0; !rc && !c->slow && i < (quick ? 1 : COUNT_OF(sizes)); i++) {
        const struct timed_product p = {PACK_PQ2_0, sizes[i].width, sizes[i].height,
                                        1,          &sizes[i].rows, 1};
        double seconds = INFINITY;
        rc = time_product(b, &p, 0.05, &seconds, err);
        c->rate = (double)(p.width * p.height * sizes[i].rows) / seconds;
        c->slow = c->rate < sizes[i].least_rate;
    }
    return rc;
}

int exam_capacity(struct capacity *out, const struct exam *e, struct trit_error *err)
{
    struct gpu_options options = {0};
    struct device gpu = {0};
    if (gpu_parse_name(e->device, &options))
        device_describe(&gpu, &options);
    const uint64_t host = memory_available() / 2;
    const bool bounded = gpu.memory.own || (gpu.memory.bytes && gpu.memory.bytes < host);
    *out = (struct capacity){.slow = gpu.software, .memory = bounded ? gpu.memory.bytes : host};

    struct backend *b = NULL;
    const char *name;
    int rc = out->slow ? 0 : exam_open(&b, &name, e, 0, err);
    if (b) {
        rc = measure_rate(out, b, e->quick, err);
        b->free(b);
    }
    out->small = out->slow || e->quick;
    return rc || !out->slow
               ? rc
               : exam_note(e, err,
                           "The work is scaled down, since this device would take too long.");
}

double exam_budget(const struct capacity *c)
{
    return c->small ? 0.002 : 0.25;
}
