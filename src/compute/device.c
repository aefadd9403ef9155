#include "compute/device.h"

#include <inttypes.h>

#include "base/os/os.h"

size_t device_describe(struct device *out, const struct gpu_options *options)
{
    struct gpu_listing found;
    *out = (struct device){0};
    gpu_survey(&found, options, &out->fault);
    snprintf(out->name, sizeof out->name, found.count ? "%s:%zu" : "%s", gpu_api_name(options->api),
             found.number);
    snprintf(out->model, sizeof out->model, "%s", found.device);
    snprintf(out->type, sizeof out->type, "%s", found.facts.type ? found.facts.type : "");
    snprintf(out->driver, sizeof out->driver, "%s", found.facts.driver);
    snprintf(out->features, sizeof out->features, "%s", found.facts.features);
    out->software = found.facts.software;
    out->memory = (struct gpu_memory){found.facts.memory, gpu_host_bytes(), .own = found.card};
    return found.count;
}

int device_check_name(const char *name, struct trit_error *err)
{
    struct gpu_options unused;
    if (!strcasecmp(name, "auto") || !strcasecmp(name, "cpu") || gpu_parse_name(name, &unused))
        return 0;
    return fail(err, TRIT_E_ARGUMENT, "device \"%s\": unknown; use auto|cpu|" GPU_NAMES, name);
}

bool device_is_auto(const struct trit_model_options *options)
{
    return !options->device || !strcasecmp(options->device, "auto");
}

bool device_is_named(const struct trit_model_options *options)
{
    struct gpu_options unused;
    return options->device && gpu_parse_name(options->device, &unused);
}

int device_check_room(uint64_t memory, const struct device_needs *needs, struct trit_error *err)
{
    if (needs->bytes > memory)
        return fail(err, TRIT_E_NOMEM,
                    "%s needs %" PRIu64 " MiB with %zu tokens of context, and %" PRIu64 " are free",
                    needs->one_layer ? "even one layer of the model" : "the model",
                    needs->bytes >> 20, needs->tokens, memory >> 20);
    return 0;
}

int device_self_check(struct backend *gpu, const struct model_kernels *kernels,
                      struct trit_error *err)
{
    struct backend *cpu = NULL;
    int rc = gpu_check_shape(gpu, kernels->rotation_block, kernels->gdn_dim, err);
    if (!rc)
        rc = backend_open_cpu(&cpu, gpu->workers, NULL, err);
    if (rc)
        return rc;
    rc = check_model_kernels(kernels, gpu, cpu, NULL, err);
    if (rc == TRIT_E_UNSUPPORTED)
        error_prefix(err, "it computes wrongly");
    cpu->free(cpu);
    return rc;
}

static void refuse(const struct backend *gpu, const struct trit_error *why, struct trit_error *err)
{
    const char *advice =
        why->status == TRIT_E_NOMEM
            ? "; use a smaller model or context, a lower -ngl, quantised KV or --device cpu"
        : why->status == TRIT_E_UNSUPPORTED ? "; use --device cpu"
                                            : "";
    error_set(err, why->status, "%s: %s%s", gpu->device, why->message, advice);
}

/* *wrong tells whether the failure is the self-check's. */
static int open_variant(struct backend **out, const struct gpu_options *options,
                        const struct device_needs *needs, const struct model_kernels *checked,
                        bool *wrong, struct trit_error *err)
{
    struct backend *gpu = NULL;
    struct trit_error why = {0};
    int rc = backend_open_gpu(&gpu, options, err);
    if (rc)
        return rc;
    rc = device_check_room(gpu->memory, needs, &why);
    if (!rc)
        rc = gpu_check_shape(gpu, needs->kernels.rotation_block, needs->kernels.gdn_dim, &why);
    if (!rc && checked) {
        rc = device_self_check(gpu, checked, &why);
        *wrong = rc == TRIT_E_UNSUPPORTED;
    }
    if (!rc) {
        *out = gpu;
        return 0;
    }
    refuse(gpu, &why, err);
    gpu->free(gpu);
    return rc;
}

int device_open(struct backend **out, const char *name, struct pool *workers,
                const struct device_needs *needs, const struct model_kernels *checked,
                struct trit_error *err)
{
    struct gpu_options options = {.workers = workers};
    bool wrong = false;
    if (!gpu_parse_name(name, &options))
        return fail(err, TRIT_E_ARGUMENT, "device \"%s\": unknown; use " GPU_NAMES, name);
    int rc = open_variant(out, &options, needs, checked, &wrong, err);
    if (!wrong)
        return rc;
    options.plain = true;
    rc = open_variant(out, &options, needs, checked, &wrong, err);
    if (!rc)
        (*out)->notice = "this GPU's faster kernels compute wrongly, so the plain ones are in use";
    return rc;
}
