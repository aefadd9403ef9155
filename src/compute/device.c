#include "compute/device.h"

#include <inttypes.h>

#include "base/os/os.h"
#include "compute/gpu/open.h"

static int check_fit(uint64_t memory, const struct device_needs *needs, struct trit_error *err)
{
    if (needs->bytes > memory)
        return fail(err, TRIT_E_NOMEM,
                    "%s needs %" PRIu64 " MiB with %zu tokens of context, and %" PRIu64 " are free",
                    needs->one_layer ? "even one layer of the model" : "the model",
                    needs->bytes >> 20, needs->tokens, memory >> 20);
    return 0;
}

static int check_needs(const struct backend *gpu, const struct device_needs *needs,
                       struct trit_error *err)
{
    const int rc = check_fit(gpu->memory, needs, err);
    return rc ? rc
              : gpu_check_shape(gpu, needs->kernels.rotation_block, needs->kernels.gdn_dim, err);
}

int device_try(struct backend *gpu, struct backend *cpu, const struct device_needs *needs,
               struct trit_error *why)
{
    struct trit_error err = {0};
    int rc = check_needs(gpu, needs, &err);
    if (!rc)
        rc = check_model_kernels(&needs->kernels, gpu, cpu, NULL, &err);
    return rc ? fail(why, rc, "not %s: %s", gpu->device, err.message) : 0;
}

/* Returns the driver's best GPU if it will do. If it has one that will not, *why says so. */
static struct backend *try_driver(enum gpu_api api, struct backend *cpu,
                                  const struct device_needs *needs, struct trit_error *why)
{
    const struct gpu_options choice = {api, GPU_BEST_HARDWARE, .workers = cpu->workers};
    struct backend *gpu = NULL;
    struct trit_error err = {0};
    const int rc = backend_open_gpu(&gpu, &choice, &err);
    if (rc && rc != TRIT_E_NOT_FOUND)
        error_set(why, rc, "not %s", err.message);
    if (!rc && device_try(gpu, cpu, needs, why)) {
        gpu->free(gpu);
        return NULL;
    }
    return gpu;
}

static bool may_use_gpu(const struct trit_model_options *options)
{
    return !options->isa && os_may_have_gpu();
}

static int open_any(struct backend **out, struct pool *workers,
                    const struct trit_model_options *options, const struct device_needs *needs,
                    struct trit_error *fallback, struct trit_error *err)
{
    struct backend *cpu = NULL, *gpu = NULL;
    struct trit_error first = {0}; /* the reason for passing over the best device */
    int rc = backend_open_cpu(&cpu, workers, options->isa, err);
    if (rc)
        return rc;
    if (may_use_gpu(options))
        for (enum gpu_api api = 0; !gpu && api < GPU_API_COUNT; api++)
            gpu = try_driver(api, cpu, needs, first.status ? NULL : &first);
    if (first.status)
        error_set(fallback, first.status, "using %s, %s", gpu ? gpu->kernels : "the CPU",
                  first.message);
    if (gpu)
        cpu->free(cpu);
    *out = gpu ? gpu : cpu;
    return 0;
}

static int open_named(struct backend **out, const struct gpu_options *choice,
                      const struct device_needs *needs, struct trit_error *err)
{
    struct backend *gpu = NULL;
    struct trit_error why = {0};
    int rc = backend_open_gpu(&gpu, choice, err);
    if (rc)
        return rc;
    rc = check_needs(gpu, needs, &why);
    if (!rc) {
        *out = gpu;
        return 0;
    }
    error_set(err, why.status, "%s: %s; use %s--device cpu", gpu->device, why.message,
              rc == TRIT_E_NOMEM ? "a smaller model or context, a lower -ngl, quantised KV or "
                                 : "");
    gpu->free(gpu);
    return rc;
}

int device_check_name(const char *name, struct trit_error *err)
{
    struct gpu_options unused;
    if (!strcasecmp(name, "auto") || !strcasecmp(name, "cpu") || gpu_parse_name(name, &unused))
        return 0;
    return fail(err, TRIT_E_ARGUMENT, "device \"%s\": unknown; use auto|cpu|" GPU_NAMES, name);
}

int device_open(struct backend **out, struct pool *workers,
                const struct trit_model_options *options, const struct device_needs *needs,
                struct trit_error *fallback, struct trit_error *err)
{
    const char *name = options->device ? options->device : "auto";
    struct gpu_options choice = {.workers = workers};
    int rc = device_check_name(name, err);
    if (rc)
        return rc;
    if (gpu_parse_name(name, &choice))
        return open_named(out, &choice, needs, err);
    return strcasecmp(name, "cpu") ? open_any(out, workers, options, needs, fallback, err)
                                   : backend_open_cpu(out, workers, options->isa, err);
}

struct gpu_memory device_survey(const struct trit_model_options *options)
{
    const char *name = options->device ? options->device : "auto";
    struct gpu_options choice = {0};
    struct gpu_memory gpu = {.host_bytes = gpu_host_bytes(),
                             .named = gpu_parse_name(name, &choice)};
    struct gpu_listing found = {0};
    if (gpu.named)
        gpu_survey(&found, &choice, NULL);
    else if (!strcasecmp(name, "auto") && may_use_gpu(options))
        for (enum gpu_api api = 0; !found.facts.memory && api < GPU_API_COUNT; api++)
            gpu_survey(&found, &(struct gpu_options){api, .choice = GPU_BEST_HARDWARE}, NULL);
    gpu.bytes = found.facts.memory;
    gpu.own = found.card;
    return gpu;
}

bool device_is_named(const struct trit_model_options *options)
{
    struct gpu_options unused;
    return options->device && gpu_parse_name(options->device, &unused);
}
