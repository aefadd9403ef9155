#include "compute/gpu/cuda/api.h"

#include "base/os/os.h"

#define QUOTE(name) #name

#ifdef _WIN32
static const char LIBRARY[] = "nvcuda.dll";
#else
static const char LIBRARY[] = "libcuda.so.1";
#endif

int cuda_api_check(const struct cuda_api *api, CUresult result, const char *doing,
                   struct trit_error *err)
{
    const char *why = NULL;
    if (result == CUDA_SUCCESS)
        return 0;
    if (api->cuGetErrorString(result, &why) || !why)
        why = "an unknown error";
    switch (result) {
    case CUDA_ERROR_OUT_OF_MEMORY:
        return fail(err, TRIT_E_NOMEM, "CUDA: %s: out of memory", doing);
    case CUDA_ERROR_NO_DEVICE:
    case CUDA_ERROR_STUB_LIBRARY:
        return fail(err, TRIT_E_NOT_FOUND, "CUDA: there is no device");
    case CUDA_ERROR_ILLEGAL_ADDRESS:
    case CUDA_ERROR_MISALIGNED_ADDRESS:
    case CUDA_ERROR_ILLEGAL_INSTRUCTION:
    case CUDA_ERROR_ECC_UNCORRECTABLE:
    case CUDA_ERROR_LAUNCH_TIMEOUT:
    case CUDA_ERROR_LAUNCH_FAILED: /* each of these ruins CUDA for the whole process */
        return fail(err, TRIT_E_IO,
                    "CUDA: %s: the device was lost (%s); restart the program, or use --device cpu",
                    doing, why);
    default:
        return fail(err, TRIT_E_IO, "CUDA: %s: %s", doing, why);
    }
}

static bool find_functions(struct cuda_api *api)
{
    bool complete = true;
#define FIND(name) \
    complete &=    \
        (api->name = (__typeof__(name) *)os_library_find(api->library, QUOTE(name))) != NULL;
    CUDA_FUNCTIONS(FIND)
#undef FIND
    return complete;
}

int cuda_api_open(struct cuda_api *api, struct trit_error *err)
{
    api->library = os_library_open(LIBRARY);
    void *entry = api->library ? os_library_find(api->library, "cuDriverGetVersion") : NULL;
    if (!entry || ((__typeof__(cuDriverGetVersion) *)entry)(&api->version))
        return fail(err, TRIT_E_NOT_FOUND, "CUDA: cannot open %s; install NVIDIA's driver",
                    LIBRARY);
    if (api->version / 1000 < CUDA_VERSION / 1000 || !find_functions(api))
        return fail(err, TRIT_E_UNSUPPORTED,
                    "CUDA: the driver supports version %d.%d, and trit needs %d.0; update it, or "
                    "use --device vulkan",
                    api->version / 1000, api->version % 1000 / 10, CUDA_VERSION / 1000);
    return cuda_api_check(api, api->cuInit(0), "starting", err);
}
