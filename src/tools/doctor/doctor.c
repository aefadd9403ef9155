/* The parent's side: the order of the stages, their time limits, and the report. */
#include "tools/doctor/doctor.h"

#include <math.h>
#include <stdlib.h>

#include "base/system.h"
#include "model/placement/probe.h"
#include "tools/doctor/markdown.h"

/* A stage may take only what is left of the whole, and is skipped if that is too little. */
static const double STAGE_SECONDS = 180, WHOLE_SECONDS = 600, LEAST_SECONDS = 90;

struct doctor {
    const struct doctor_options *options;
    const struct console *console;
    struct device_list gpus;
    json_t *report;
    struct bytes home; /* This is the user's folder, or empty. */
    double start;
    size_t failures;
    int rc; /* Each step does nothing once this is set, and no failed check sets it. */
    struct trit_error *err;
};

/* The report */

static bool has_failed(const json_t *stage)
{
    const json_t *rows = json_object_get(stage, "rows");
    for (size_t i = 0; i < json_array_size(rows); i++) {
        const json_t *result = json_object_get(json_array_get(rows, i), "result");
        if (result && !span_equals(json_span(result), "ok"))
            return true;
    }
    return json_object_get(stage, "failure") != NULL;
}

/* People send the report on, and their folder is named after them, so it is written as "~". */
static bool hide_home_in_text(json_t *string, const char *home)
{
    struct bytes text = {0};
    const char *rest = json_string_value(string);
    for (const char *at; (at = strstr(rest, home)); rest = at + strlen(home))
        bytes_printf(&text, "%.*s~", (int)(at - rest), rest);
    bytes_puts(&text, rest);
    const bool done = !text.failed && !json_string_set(string, bytes_span(&text).data);
    bytes_free(&text);
    return done;
}

/* It covers the members of a stage or of a row, and fails if memory runs out. */
static bool hide_home(json_t *object, struct span home)
{
    const char *key;
    json_t *value;
    json_object_foreach (object, key, value)
        if (home.size > 1 && json_is_string(value) && !hide_home_in_text(value, home.data))
            return false;
    return true;
}

/* Takes over the rows. `why` has a status if the stage did not run to its end. */
static void add_stage(struct doctor *d, const char *title, json_t *rows, double seconds,
                      struct span output, const struct trit_error *why)
{
    const struct json_field fields[] = {
        {"title", json_c_string(title)}, {"seconds", json_real(seconds)}, {"rows", rows}};
    json_t *stage = json_fields(fields, COUNT_OF(fields));
    if (output.size)
        stage = json_put(stage, "output", json_text(output.data, output.size));
    if (why->status)
        stage = json_put(stage, "failure", json_c_string(why->message));
    d->failures += has_failed(stage);
    bool hidden = hide_home(stage, bytes_span(&d->home));
    for (size_t i = 0; stage && i < json_array_size(rows); i++)
        hidden &= hide_home(json_array_get(rows, i), bytes_span(&d->home));
    if (json_array_append_new(json_object_get(d->report, "stages"), stage) || !hidden ||
        json_object_set_new(d->report, "failed_stages", json_size(d->failures)))
        d->rc = fail_nomem(d->err);
    if (!d->rc)
        d->rc = markdown_stage(&d->console->results, stage, d->err);
    if (!d->rc && d->options->save)
        d->rc = d->options->save(d->options->user, d->report, d->err);
}

static json_t *push_note(json_t *rows, const char *subject, const char *text)
{
    struct bytes note = {0};
    bytes_printf(&note, "%s%s%s.", subject, *subject ? ": " : "", text);
    rows = json_push(rows, note.failed ? NULL
                                       : json_put(json_object(), "note", json_c_string(note.data)));
    bytes_free(&note);
    return rows;
}

/* The devices */

static json_t *device_row(const struct device *gpu)
{
    const struct json_field fields[] = {
        {"table", json_string("devices")},
        {"device", json_c_string(gpu->name)},
        {"name", json_c_string(gpu->model)},
        {"type", json_c_string(gpu->type)},
        {"driver", json_c_string(gpu->driver)},
        {"features", json_c_string(gpu->features)},
        {"free MiB", json_size(gpu->memory.bytes >> 20)},
    };
    return json_fields(fields, COUNT_OF(fields));
}

static json_t *cpu_row(void)
{
    struct device cpu = {"cpu", "CPU", "processor", .memory.bytes = memory_available()};
    struct backend *b = NULL;
    if (backend_open_cpu(&b, NULL, NULL, NULL))
        return NULL;
    snprintf(cpu.features, sizeof cpu.features, "%s kernels, %zu threads on %zu CPUs", b->kernels,
             default_threads(), usable_cpus());
    b->free(b);
    return device_row(&cpu);
}

static bool is_wanted(const struct doctor *d, const char *name)
{
    const char *wanted = d->options->device;
    if (device_is_auto(&(struct trit_model_options){.device = wanted}))
        return true;
    const size_t size = strlen(wanted);
    return !strncasecmp(name, wanted, size) && (!name[size] || name[size] == ':');
}

/* A back end that is missing or too old fails no check, but a driver that breaks does. */
static void list_devices(struct doctor *d)
{
    const struct trit_model_options options = {.probe_program = d->options->program};
    struct trit_error why = {0};
    bool any = is_wanted(d, "cpu");
    for (enum gpu_api api = 0; !d->rc && api < GPU_API_COUNT; api++)
        d->rc = probe_list(&d->gpus, api, &options, d->err);
    if (d->rc)
        return;
    json_t *rows = json_push(json_array(), cpu_row());
    for (const struct device *gpu = d->gpus.items; gpu < d->gpus.items + d->gpus.count; gpu++) {
        rows = gpu->fault.status ? push_note(rows, gpu->name, gpu->fault.message)
                                 : json_push(rows, device_row(gpu));
        if (gpu->fault.status == TRIT_E_IO)
            error_set(&why, TRIT_E_IO, "the driver of %s is broken; install it again", gpu->name);
        any |= !gpu->fault.status && is_wanted(d, gpu->name);
    }
    if (!any && !why.status)
        error_set(&why, TRIT_E_NOT_FOUND, "there is no device %s to examine", d->options->device);
    add_stage(d, "Devices", rows, clock_seconds() - d->start, span_of(""), &why);
}

/* The stages */

static double seconds_left(const struct doctor *d)
{
    return WHOLE_SECONDS - (clock_seconds() - d->start);
}

/* A check fails if there is no time left for it, and a timing does not. Returns false if the stage
 * has hung, which a back end may have noticed before the limit. */
static bool run_stage(struct doctor *d, const char *device, const char *task, const char *argument,
                      bool is_check)
{
    if (d->rc)
        return true;
    char title[128];
    const bool of_packing = !strcmp(task, "speed") || !strcmp(task, "split");
    snprintf(title, sizeof title, of_packing ? "%s: %s of %s" : "%s: %s", device, task, argument);
    json_t *request = json_put(probe_request(task), "device", json_string(device));
    request = json_put(request, "argument", json_c_string(argument));
    request = json_put(request, "quick", json_boolean(d->options->quick));
    json_t *rows = json_array();
    struct bytes output = {0};
    struct trit_error why = {0};
    const double start = clock_seconds(), limit = fmin(STAGE_SECONDS, seconds_left(d));
    if (limit >= LEAST_SECONDS && rows)
        child_ask(rows, &output, d->options->program, request, limit, &why);
    const double seconds = clock_seconds() - start;
    const bool late = limit < LEAST_SECONDS || seconds_left(d) <= 0;
    if (late && is_check) {
        error_set(&why, TRIT_E_IO, "there was no time left for it; use --device %s", device);
    } else if (late) {
        why = (struct trit_error){0};
        rows = push_note(rows, "Skipped", "the report has run out of time");
    }
    add_stage(d, title, rows, seconds, bytes_span(&output), &why);
    bytes_free(&output);
    json_decref(request);
    return !why.status || seconds < LEAST_SECONDS;
}

/* These two return false if the device has hung. It would do so in its other stages too, and use
 * up the time of the other devices. */
static bool check_device(struct doctor *d, const char *device)
{
    const char *fixtures = d->options->fixtures ? d->options->fixtures : "";
    return run_stage(d, device, "kernels", "", true) &&
           run_stage(d, device, "models", fixtures, true);
}

static bool time_device(struct doctor *d, const char *device)
{
    static const char *const packings[] = {"PQ2_0", "Q1_0", "PTQ1_0"};
    bool alive = run_stage(d, device, "limits", "", false);
    for (size_t i = 0; alive && i < (d->options->quick ? 1 : COUNT_OF(packings)); i++)
        alive = run_stage(d, device, "speed", packings[i], false);
    return alive && (!strcmp(device, "cpu") || run_stage(d, device, "split", packings[0], false));
}

/* A spare is a software device, or a second one of a model. */
enum turn { CARDS, OTHER_GPUS, THE_CPU, SPARES };

static enum turn turn_of(const struct doctor *d, const struct device *gpu)
{
    for (const struct device *other = d->gpus.items; other < gpu; other++)
        if (!strcmp(other->model, gpu->model) && !strcmp(other->driver, gpu->driver))
            return SPARES;
    return gpu->software ? SPARES : gpu->memory.own ? CARDS : OTHER_GPUS;
}

static void visit_devices(struct doctor *d, enum turn first, enum turn last,
                          bool (*visit)(struct doctor *d, const char *device))
{
    for (enum turn turn = first; turn <= last; turn++) {
        if (turn == THE_CPU && is_wanted(d, "cpu"))
            visit(d, "cpu");
        for (struct device *gpu = d->gpus.items; gpu < d->gpus.items + d->gpus.count; gpu++)
            if (turn == turn_of(d, gpu) && !gpu->fault.status && is_wanted(d, gpu->name) &&
                !visit(d, gpu->name))
                error_set(&gpu->fault, TRIT_E_IO, "it hung");
    }
}

/* What matters most comes first, in case the time runs out. */
static void run_stages(struct doctor *d)
{
    visit_devices(d, CARDS, THE_CPU, check_device);
    visit_devices(d, CARDS, OTHER_GPUS, time_device);
    if (is_wanted(d, "auto"))
        run_stage(d, "auto", "choice", d->options->program, false);
    visit_devices(d, SPARES, SPARES, check_device);
    visit_devices(d, THE_CPU, SPARES, time_device);
}

int doctor_run(const struct doctor_options *options, const struct console *console,
               struct trit_error *err)
{
    const struct json_field fields[] = {
        {"trit_doctor", json_string(TRIT_VERSION)},
        {"system", json_string(TRIT_SYSTEM)},
        {"quick", json_boolean(options->quick)},
        {"complete", json_false()},
        {"failed_stages", json_size(0)},
        {"stages", json_array()},
    };
    struct doctor d = {options, console, .report = json_fields(fields, COUNT_OF(fields)),
                       .start = clock_seconds(), .err = err};
    if (!d.report)
        return fail_nomem(err);
    os_user_folder(&d.home, OS_HOME);
    if (d.home.failed)
        d.rc = fail_nomem(err);
    if (!d.rc && options->save)
        d.rc = options->save(options->user, d.report, err);
    if (!d.rc) {
        log_printf(&console->results, "# trit %s on %s", TRIT_VERSION, TRIT_SYSTEM);
        log_printf(&console->results, "%s", "");
    }
    list_devices(&d);
    run_stages(&d);
    if (!d.rc && json_object_set(d.report, "complete", json_true()))
        d.rc = fail_nomem(err);
    if (!d.rc && options->save)
        d.rc = options->save(options->user, d.report, err);
    if (!d.rc && !d.failures)
        log_printf(&console->results, "Every check passed.");
    free(d.gpus.items);
    bytes_free(&d.home);
    json_decref(d.report);
    return d.rc || !d.failures ? d.rc
                               : fail(err, TRIT_E_UNSUPPORTED, "%zu stage%s failed; see the report",
                                      d.failures, d.failures == 1 ? "" : "s");
}
