#include "model/placement/probe.h"

#include <math.h>
#include <stdlib.h>
#include <time.h>

#include "base/digest.h"
#include "base/system.h"

/* A driver that has been idle may take seconds to start, and a minute to compile its kernels. */
static const double LIST_SECONDS = 20, TIME_SECONDS = 60;

/* A device may have been busy when it was timed. So it is timed again at the first start after each
 * of these pauses, in seconds, and its best times are kept. */
static const double PAUSES[] = {10 * 60, 24 * 60 * 60};

/* Requests and answers */

static size_t size_in(const json_t *object, const char *key)
{
    return (size_t)json_integer_value(json_object_get(object, key));
}

static const char *text_in(const json_t *object, const char *key)
{
    return json_span(json_object_get(object, key)).data;
}

static json_t *array_of(const size_t *sizes, size_t count)
{
    json_t *array = json_array();
    for (size_t i = 0; i < count; i++)
        array = json_push(array, json_size(sizes[i]));
    return array;
}

static size_t size_at(const json_t *array, size_t index)
{
    return (size_t)json_integer_value(json_array_get(array, index));
}

static json_t *shape_to_json(const struct model_shape *s)
{
    const size_t sizes[] = {s->layers,          s->vocabulary, s->embd,     s->ff,
                            s->heads,           s->kv_heads,   s->head_dim, s->gdn_key_heads,
                            s->gdn_value_heads, s->gdn_dim,    s->rotation, s->packing};
    return array_of(sizes, COUNT_OF(sizes));
}

static struct model_shape shape_from_json(const json_t *a)
{
    return (struct model_shape){size_at(a, 0), size_at(a, 1),  size_at(a, 2),
                                size_at(a, 3), size_at(a, 4),  size_at(a, 5),
                                size_at(a, 6), size_at(a, 7),  size_at(a, 8),
                                size_at(a, 9), size_at(a, 10), size_at(a, 11) % PACK_COUNT};
}

/* The rest of the kernels' description follows from the shape. */
static json_t *kernels_to_json(const struct model_kernels *k)
{
    size_t sizes[2 + 2 * PACK_COUNT] = {k->kv.keys, k->kv.values};
    for (size_t p = 0; p < PACK_COUNT; p++) {
        sizes[2 + 2 * p] = k->products[p].width;
        sizes[3 + 2 * p] = k->products[p].rotation;
    }
    return array_of(sizes, COUNT_OF(sizes));
}

static struct model_kernels kernels_from_json(const json_t *a, const struct model_shape *shape)
{
    struct model_kernels k = {.packing = shape->packing,
                              .rotation_block = shape->rotation,
                              .head_dim = shape->head_dim,
                              .kv = {size_at(a, 0), size_at(a, 1)},
                              .gdn_dim = shape->gdn_dim};
    for (size_t p = 0; p < PACK_COUNT; p++) {
        k.products[p].width = size_at(a, 2 + 2 * p);
        k.products[p].rotation = size_at(a, 3 + 2 * p);
    }
    return k;
}

static json_t *device_to_json(const struct device *d)
{
    const struct json_field fields[] = {
        {"name", json_c_string(d->name)},           {"model", json_c_string(d->model)},
        {"type", json_c_string(d->type)},           {"driver", json_c_string(d->driver)},
        {"features", json_c_string(d->features)},   {"software", json_boolean(d->software)},
        {"memory", json_size(d->memory.bytes)},     {"own", json_boolean(d->memory.own)},
        {"fault", json_c_string(d->fault.message)}, {"status", json_integer(d->fault.status)},
    };
    return json_fields(fields, COUNT_OF(fields));
}

static void device_from_json(struct device *d, const json_t *o)
{
    *d = (struct device){
        .software = json_is_true(json_object_get(o, "software")),
        .memory = {.bytes = (uint64_t)json_integer_value(json_object_get(o, "memory")),
                   .host_bytes = gpu_host_bytes(),
                   .own = json_is_true(json_object_get(o, "own"))},
    };
    snprintf(d->name, sizeof d->name, "%s", text_in(o, "name"));
    snprintf(d->model, sizeof d->model, "%s", text_in(o, "model"));
    snprintf(d->type, sizeof d->type, "%s", text_in(o, "type"));
    snprintf(d->driver, sizeof d->driver, "%s", text_in(o, "driver"));
    snprintf(d->features, sizeof d->features, "%s", text_in(o, "features"));
    error_set(&d->fault, (int)json_integer_value(json_object_get(o, "status")), "%s",
              text_in(o, "fault"));
}

static json_t *times_to_json(const struct layer_times *t)
{
    const struct json_field fields[] = {{"round_trip", json_real(t->round_trip)},
                                        {"decode", json_real(t->decode)},
                                        {"prefill", json_real(t->prefill)}};
    return json_fields(fields, COUNT_OF(fields));
}

static bool times_from_json(struct layer_times *t, const json_t *o)
{
    t->round_trip = json_number_value(json_object_get(o, "round_trip"));
    t->decode = json_number_value(json_object_get(o, "decode"));
    t->prefill = json_number_value(json_object_get(o, "prefill"));
    return t->round_trip >= 0 && t->decode > 0 && t->prefill > 0;
}

json_t *probe_request(const char *task)
{
    const struct json_field fields[] = {{"version", json_string(TRIT_VERSION)},
                                        {"task", json_string(task)}};
    return json_fields(fields, COUNT_OF(fields));
}

/* Answering */

static int answer_list(const json_t *request, const struct answer_sink *sink,
                       struct trit_error *err)
{
    struct gpu_options options = {0};
    if (!gpu_parse_name(text_in(request, "device"), &options))
        return fail(err, TRIT_E_ARGUMENT, "the request names no driver");
    options.choice = GPU_NUMBERED;
    int rc = 0;
    for (size_t count = 1; !rc && options.number < count; options.number++) {
        struct device d;
        count = device_describe(&d, &options);
        rc = sink->put(sink->user, device_to_json(&d), err);
    }
    return rc;
}

static int answer_time(const json_t *request, const struct answer_sink *sink,
                       struct trit_error *err)
{
    const struct model_shape shape = shape_from_json(json_object_get(request, "shape"));
    const struct model_kernels kernels =
        kernels_from_json(json_object_get(request, "kernels"), &shape);
    const struct trit_model_options options = {
        .device = text_in(request, "device"),
        .threads = min_size(size_in(request, "threads"), usable_cpus())};
    struct layer_times times;
    const int rc = time_layers(&times, &shape, &kernels, &options, err);
    return rc ? rc : sink->put(sink->user, times_to_json(&times), err);
}

int probe_answer(const json_t *request, const struct answer_sink *sink, struct trit_error *err)
{
    const char *task = text_in(request, "task");
    if (strcmp(text_in(request, "version"), TRIT_VERSION) != 0)
        return fail(err, TRIT_E_ARGUMENT, "the probe program is another version of trit, %s",
                    TRIT_VERSION);
    if (!strcmp(task, "list"))
        return answer_list(request, sink, err);
    if (!strcmp(task, "time"))
        return answer_time(request, sink, err);
    return fail(err, TRIT_E_ARGUMENT, "the request names no task");
}

/* Asking */

/* Takes the request over. The caller frees *answers, even after a failure. An upgrade may have
 * removed or replaced the probe program, which is no reason to give up a GPU. */
static int ask(json_t **answers, json_t *request, double seconds,
               const struct trit_model_options *options, struct trit_error *err)
{
    *answers = json_array();
    const struct answer_sink sink = answers_into(*answers);
    struct trit_error why = {0};
    int rc = *answers && request ? 0 : fail_nomem(&why);
    if (!rc && options->probe_program)
        rc = child_ask(*answers, NULL, options->probe_program, request, seconds, &why);
    if (options->probe_program ? rc == TRIT_E_ARGUMENT : !rc)
        rc = probe_answer(request, &sink, &why);
    json_decref(request);
    return rc ? fail(err, rc, "%s", why.message) : 0;
}

int probe_list(struct device_list *list, enum gpu_api api, const struct trit_model_options *options,
               struct trit_error *err)
{
    json_t *answers = NULL;
    struct trit_error why = {0};
    json_t *request = json_put(probe_request("list"), "device", json_string(gpu_api_name(api)));
    const bool failed = ask(&answers, request, LIST_SECONDS, options, &why) != 0;
    const size_t count = failed ? 1 : json_array_size(answers);
    struct device *items = realloc(list->items, (list->count + count + 1) * sizeof *items);
    for (size_t i = 0; items && i < count; i++) {
        struct device *d = &items[list->count++];
        device_from_json(d, failed ? NULL : json_array_get(answers, i));
        if (failed) {
            snprintf(d->name, sizeof d->name, "%s", gpu_api_name(api));
            error_set(&d->fault, TRIT_E_IO, "its driver could not be asked: %s", why.message);
        }
    }
    list->items = items ? items : list->items;
    json_decref(answers);
    return items ? 0 : fail_nomem(err);
}

static json_t *time_request(const struct device *device, const struct model_shape *shape,
                            const struct model_kernels *kernels,
                            const struct trit_model_options *options)
{
    json_t *request = probe_request("time");
    request = json_put(request, "device", json_string(device ? device->name : "cpu"));
    request = json_put(request, "threads", json_size(options->threads));
    request = json_put(request, "shape", shape_to_json(shape));
    return json_put(request, "kernels", kernels_to_json(kernels));
}

/* The cache */

/* Returns the file of these times, for the caller to free, or NULL if there is none. Cards of one
 * model share it. */
static char *cache_path(const struct device *device, const struct model_shape *shape,
                        const struct model_kernels *kernels,
                        const struct trit_model_options *options)
{
    if (!options->probe_cache)
        return NULL;
    struct bytes key = {0}, path = {0};
    struct digest digest;
    if (device)
        bytes_printf(&key, "%s\n%s\n%s\n", device->model, device->driver, device->features);
    else
        bytes_printf(&key, "%u %zu %zu\n", cpu_features(), usable_cpus(),
                     options->threads ? options->threads : default_threads());
    json_t *rest = time_request(NULL, shape, kernels, &(struct trit_model_options){0});
    json_print(&key, rest, JSON_COMPACT);
    if (rest && !key.failed && !digest_bytes(&digest, key.data, key.size, NULL))
        bytes_printf(&path, "%s/%s-%.24s.json", options->probe_cache, device ? "gpu" : "cpu",
                     digest_hex(&digest).text);
    json_decref(rest);
    bytes_free(&key);
    if (path.failed)
        bytes_free(&path);
    return path.data;
}

struct record {
    struct layer_times best;
    size_t timings; /* This is 0 if nothing is known. */
    double when;    /* The last timing was so many seconds after 1970. */
};

static struct record recall(const char *path)
{
    struct record r = {0};
    json_t *saved = NULL;
    if (path && !file_read_json(path, &saved, NULL) && times_from_json(&r.best, saved)) {
        r.timings = size_in(saved, "timings");
        r.when = json_number_value(json_object_get(saved, "when"));
    }
    json_decref(saved);
    return r;
}

/* If the record cannot be saved, the device is timed again at the next start. */
static void remember(const struct record *r, const char *path)
{
    struct bytes text = {0};
    json_t *saved = json_put(times_to_json(&r->best), "timings", json_size(r->timings));
    saved = json_put(saved, "when", json_real(r->when));
    json_print(&text, saved, JSON_COMPACT);
    if (path && saved && !text.failed && !os_make_parents(path, OS_PRIVATE))
        os_write_file(path, &(struct span){text.data, text.size}, 1, 0);
    json_decref(saved);
    bytes_free(&text);
}

static bool is_due(const struct record *r)
{
    return !r->timings || (r->timings <= COUNT_OF(PAUSES) &&
                           fabs((double)time(NULL) - r->when) >= PAUSES[r->timings - 1]);
}

/* Takes the request over. */
static int add_timing(struct record *r, json_t *request, const struct trit_model_options *options,
                      struct trit_error *err)
{
    json_t *answers = NULL;
    struct layer_times now;
    int rc = ask(&answers, request, TIME_SECONDS, options, err);
    if (!rc && !times_from_json(&now, json_array_get(answers, 0)))
        rc = fail(err, TRIT_E_IO, "it ended without an answer");
    json_decref(answers);
    if (rc)
        return rc;
    const struct layer_times before = r->timings++ ? r->best : now;
    r->best =
        (struct layer_times){fmin(before.round_trip, now.round_trip),
                             fmin(before.decode, now.decode), fmin(before.prefill, now.prefill)};
    r->when = (double)time(NULL);
    return 0;
}

int probe_time(struct layer_times *out, const struct device *device,
               const struct model_shape *shape, const struct model_kernels *kernels,
               const struct trit_model_options *options, struct trit_error *err)
{
    char *path = cache_path(device, shape, kernels, options);
    struct record r = recall(path);
    int rc = 0;
    if (is_due(&r)) {
        rc = add_timing(&r, time_request(device, shape, kernels, options), options, err);
        if (!rc)
            remember(&r, path);
    }
    free(path);
    *out = r.best;
    return rc;
}

void probe_forget(const struct device *device, const struct model_shape *shape,
                  const struct model_kernels *kernels, const struct trit_model_options *options)
{
    char *path = cache_path(device, shape, kernels, options);
    if (path)
        os_remove(path);
    free(path);
}
