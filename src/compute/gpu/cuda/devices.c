/* Choosing among the driver's cards, and describing the one that is opened. */
#include <stdio.h>

#include "compute/gpu/cuda/card.h"

enum { OLDEST_ARCHITECTURE = 75, FIRST_TO_OVERLAP = 90 };

struct candidate {
    int number, count; /* of the driver's cards */
    CUdevice device;
    int architecture; /* such as 86 for sm_86 */
    size_t total_bytes;
    bool integrated;
};

static int attribute_of(const struct cuda_api *cu, CUdevice device, CUdevice_attribute attribute)
{
    int value = 0;
    return cu->cuDeviceGetAttribute(&value, attribute, device) ? 0 : value;
}

/* The architecture is 0 if the device does not answer. */
static struct candidate examine(const struct cuda_api *cu, int number)
{
    struct candidate c = {.number = number};
    if (cu->cuDeviceGet(&c.device, number) || cu->cuDeviceTotalMem(&c.total_bytes, c.device))
        return c;
    c.architecture = 10 * attribute_of(cu, c.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR) +
                     attribute_of(cu, c.device, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR);
    c.integrated = attribute_of(cu, c.device, CU_DEVICE_ATTRIBUTE_INTEGRATED);
    return c;
}

/* Free memory would be a better measure, but asking for it takes a context on every card. */
static size_t merit(const struct candidate *c)
{
    return c->architecture >= OLDEST_ARCHITECTURE ? c->total_bytes : c->architecture != 0;
}

static int choose(const struct cuda_api *cu, const struct gpu_options *options,
                  struct candidate *best, struct trit_error *err)
{
    int count = 0;
    int rc = cuda_api_check(cu, cu->cuDeviceGetCount(&count), "listing devices", err);
    if (rc)
        return rc;
    for (int i = 0; i < count; i++) {
        const struct candidate c = examine(cu, i);
        if (options->choice == GPU_NUMBERED ? (size_t)i == options->number
                                            : merit(&c) > merit(best))
            *best = c;
    }
    best->count = count;
    if (count && options->choice == GPU_NUMBERED && options->number >= (size_t)count)
        return fail(err, TRIT_E_NOT_FOUND, "CUDA: there is no device %zu; the last is cuda:%d",
                    options->number, count - 1);
    if (!best->architecture)
        return fail(err, TRIT_E_NOT_FOUND, "CUDA: there is no device");
    if (best->architecture < OLDEST_ARCHITECTURE)
        return fail(err, TRIT_E_UNSUPPORTED,
                    "CUDA: the card is sm_%d, and trit needs sm_%d or later; use --device vulkan",
                    best->architecture, OLDEST_ARCHITECTURE);
    return 0;
}

/* The caller releases *context if it is set, even after a failure. */
static int retain(const struct cuda_api *cu, CUdevice device, CUcontext *context,
                  size_t *free_bytes, struct trit_error *err)
{
    CUcontext retained = NULL;
    CUresult result = cu->cuDevicePrimaryCtxRetain(&retained, device);
    if (!result) {
        *context = retained;
        result = cu->cuCtxPushCurrent(retained);
    }
    if (!result) {
        result = cu->cuMemGetInfo(free_bytes, &(size_t){0});
        cu->cuCtxPopCurrent(&retained);
    }
    return cuda_api_check(cu, result, "opening the device", err);
}

static void describe(const struct cuda_api *cu, const struct candidate *c, size_t free_bytes,
                     struct gpu_facts *facts)
{
    facts->type = c->integrated ? "integrated GPU" : "discrete GPU";
    facts->memory = free_bytes;
    snprintf(facts->driver, sizeof facts->driver, "CUDA %d.%d", cu->version / 1000,
             cu->version % 1000 / 10);
    snprintf(facts->features, sizeof facts->features,
             "sm_%d, %d multiprocessors, %d KiB of shared memory", c->architecture,
             attribute_of(cu, c->device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT),
             attribute_of(cu, c->device, CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN) >>
                 10);
}

int cuda_survey(struct gpu_listing *out, const struct gpu_options *options, struct trit_error *err)
{
    struct cuda_api cu = {0};
    struct candidate best = {0};
    CUcontext context = NULL;
    size_t free_bytes = 0;
    int rc = cuda_api_open(&cu, err);
    if (!rc)
        rc = choose(&cu, options, &best, err);
    if (best.architecture)
        cu.cuDeviceGetName(out->device, sizeof out->device - 1, best.device);
    if (!rc)
        rc = retain(&cu, best.device, &context, &free_bytes, err);
    if (context)
        cu.cuDevicePrimaryCtxRelease(best.device);
    if (!rc)
        describe(&cu, &best, free_bytes, &out->facts);
    out->number = (size_t)best.number;
    out->count = (size_t)best.count;
    out->card = !rc && !best.integrated;
    return rc;
}

int cuda_open_device(struct card *c, const struct gpu_options *options, struct trit_error *err)
{
    struct candidate best = {0};
    size_t free_bytes = 0;
    int rc = choose(&c->cu, options, &best, err);
    c->device = best.device;
    if (!rc)
        rc = cuda_api_check(&c->cu, c->cu.cuDeviceGetName(c->name, sizeof c->name - 1, c->device),
                            "opening the device", err);
    if (!rc)
        rc = retain(&c->cu, c->device, &c->context, &free_bytes, err);
    if (rc)
        return rc;

    const int processors =
        attribute_of(&c->cu, c->device, CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT);
    c->can_replay = !options->plain;
    c->can_overlap = !options->plain && best.architecture >= FIRST_TO_OVERLAP;
    c->gpu.tiles.least_tiled_groups = (size_t)processors / 2;
    c->multiprocessors = (size_t)processors;
    c->shared_bytes = (size_t)attribute_of(&c->cu, c->device,
                                           CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN);
    cuda_state_attention_tiles(c);
    describe(&c->cu, &best, free_bytes, &c->gpu.facts);
    return 0;
}
