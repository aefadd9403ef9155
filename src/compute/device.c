#include "compute/device.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/platform.h"
#include "compute/check/check.h"
#include "compute/vulkan/vulkan.h"

/* Whether `name` is `kind` or `kind:N`. */
static bool names_kind(const char *name, const char *kind, struct vulkan_options *choice)
{
    if (strncasecmp(name, kind, strlen(kind)) != 0)
        return false;
    const char *rest = name + strlen(kind);
    const size_t digits = *rest == ':' ? strspn(rest + 1, "0123456789") : 0;
    choice->choice = *rest ? VULKAN_NUMBERED : VULKAN_BEST;
    choice->number = digits ? strtoul(rest + 1, NULL, 10) : 0;
    return !*rest || (digits && digits < 10 && !rest[1 + digits]);
}

static int check_fit(uint64_t memory, const struct device_needs *needs, struct trit_error *err)
{
    if (needs->bytes > memory)
        return fail(err, TRIT_E_NOMEM,
                    "the model needs %" PRIu64 " MiB with %zu tokens of context, and %" PRIu64
                    " are free",
                    needs->bytes >> 20, needs->tokens, memory >> 20);
    return vulkan_check_shape(needs->rotation_block, needs->gdn_dim, err);
}

/* With the model's own kernels, so that little is compiled only for this. */
static int self_check(struct backend *gpu, struct backend *cpu, const struct device_needs *needs,
                      struct trit_error *err)
{
    const enum packing packing = needs->packing;
    const size_t block = needs->rotation_block;
    const struct check checks[] = {
        {"products", CHECK_PRODUCT, 19, .product = {packing, packing, 1152, 70, .normed = false}},
        {"normed products", CHECK_PRODUCT, 2,
         .product = {packing, packing, max_size(block, 1024), 70, true, block, ACTIVATION_NONE}},
        {"attention", CHECK_ATTENTION, 5,
         .attention = {2, 1, needs->head_dim, needs->kv, .past = 254, .qwen = true}},
        {"attention and its product", CHECK_ATTENTION, 3,
         .attention = {4, 1, needs->head_dim, needs->kv, .past = 254, .start = 250,
                       .projected = true, .packing = packing}},
        {"the delta rule", CHECK_DELTA, 9, .delta = {1, 3, needs->gdn_dim, false}},
    };
    int rc = 0;
    for (size_t i = 0; !rc && i < COUNT_OF(checks); i++)
        if (checks[i].kind != CHECK_DELTA || needs->gdn_dim)
            rc = check_run(&checks[i], gpu, cpu, NULL, err);
    return rc;
}

int device_choose(struct backend **out, struct backend *gpu,
                  const struct trit_model_options *options, const struct device_needs *needs,
                  struct trit_error *fallback, struct trit_error *err)
{
    struct backend *cpu = NULL;
    struct trit_error why = {0};
    int rc = backend_open_cpu(&cpu, options->threads, options->isa, err);
    if (!rc && !check_fit(vulkan_facts(gpu)->memory, needs, &why) &&
        !self_check(gpu, cpu, needs, &why)) {
        cpu->free(cpu);
        *out = gpu;
        return 0;
    }
    if (!rc) {
        error_set(fallback, why.status, "using the CPU, not %s: %s", gpu->device, why.message);
        *out = cpu;
    }
    gpu->free(gpu);
    return rc;
}

static int open_any(struct backend **out, const struct trit_model_options *options,
                    const struct device_needs *needs, struct trit_error *fallback,
                    struct trit_error *err)
{
    const struct vulkan_options choice = {.choice = VULKAN_BEST_GPU, .threads = options->threads};
    struct backend *gpu = NULL;
    struct trit_error why = {0};
    int rc = !options->isa && platform_may_have_gpu() ? backend_open_vulkan(&gpu, &choice, &why)
                                                      : TRIT_E_NOT_FOUND;
    if (!rc)
        return device_choose(out, gpu, options, needs, fallback, err);
    if (rc != TRIT_E_NOT_FOUND)
        error_set(fallback, why.status, "using the CPU: %s", why.message);
    return backend_open_cpu(out, options->threads, options->isa, err);
}

static int open_named(struct backend **out, const struct vulkan_options *choice,
                      const struct device_needs *needs, struct trit_error *err)
{
    struct backend *gpu = NULL;
    struct trit_error why = {0};
    int rc = backend_open_vulkan(&gpu, choice, err);
    if (rc)
        return rc;
    rc = check_fit(vulkan_facts(gpu)->memory, needs, &why);
    if (!rc) {
        *out = gpu;
        return 0;
    }
    error_set(err, why.status, "%s: %s; use %s--device cpu", gpu->device, why.message,
              rc == TRIT_E_NOMEM ? "a smaller model or context, quantised KV or " : "");
    gpu->free(gpu);
    return rc;
}

int device_check_name(const char *name, struct trit_error *err)
{
    struct vulkan_options unused;
    if (!strcasecmp(name, "auto") || !strcasecmp(name, "cpu") ||
        names_kind(name, "vulkan", &unused))
        return 0;
    if (names_kind(name, "cuda", &unused))
        return fail(err, TRIT_E_ARGUMENT,
                    "device %s: trit has no CUDA back end; NVIDIA cards run with --device vulkan",
                    name);
    return fail(err, TRIT_E_ARGUMENT, "device \"%s\": unknown; use auto, cpu, vulkan or vulkan:N",
                name);
}

int device_open(struct backend **out, const struct trit_model_options *options,
                const struct device_needs *needs, struct trit_error *fallback,
                struct trit_error *err)
{
    const char *name = options->device ? options->device : "auto";
    struct vulkan_options choice = {.threads = options->threads};
    int rc = device_check_name(name, err);
    if (rc)
        return rc;
    if (names_kind(name, "vulkan", &choice))
        return open_named(out, &choice, needs, err);
    return strcasecmp(name, "cpu") ? open_any(out, options, needs, fallback, err)
                                   : backend_open_cpu(out, options->threads, options->isa, err);
}

struct gpu_memory device_survey(const struct trit_model_options *options)
{
    const char *name = options->device ? options->device : "auto";
    struct vulkan_options choice = {0};
    struct gpu_memory gpu = {.host_bytes = vulkan_host_bytes(),
                             .named = names_kind(name, "vulkan", &choice)};
    if (gpu.named)
        gpu.bytes = vulkan_survey(&choice, &gpu.own);
    else if (!strcasecmp(name, "auto") && !options->isa && platform_may_have_gpu())
        gpu.bytes = vulkan_survey(&(struct vulkan_options){.choice = VULKAN_BEST_GPU}, &gpu.own);
    return gpu;
}

bool device_takes(const struct gpu_memory *gpu, const struct device_needs *needs)
{
    return gpu->bytes && (gpu->named || !check_fit(gpu->bytes, needs, NULL));
}
