/* The driver, its one card, and that card's primary context. */
#include <csignal>
#include <cstdarg>
#include <cstdio>
#include <unistd.h>

#include "driver.h"

struct CUctx_st {
    unsigned references;
};

namespace emulator
{

std::mutex driver_lock;
emulator_counts counts;
CUresult sticky_error;

static bool initialised;
static CUctx_st primary;
static thread_local unsigned pushes;

CUresult refuse(CUresult result, const char *format, ...)
{
    char what[256];
    va_list args;
    va_start(args, format);
    vsnprintf(what, sizeof what, format, args);
    va_end(args);
    fprintf(stderr, "CUDA emulator: %s\n", what);
    return result;
}

CUresult check_context(const char *function)
{
    if (!pushes || !primary.references)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "%s: this thread has no context", function);
    return sticky_error;
}

static CUresult check_device(CUdevice device)
{
    if (!initialised)
        return refuse(CUDA_ERROR_NOT_INITIALIZED, "cuInit has not succeeded");
    return device ? refuse(CUDA_ERROR_INVALID_DEVICE, "there is no device %d", device)
                  : CUDA_SUCCESS;
}

} // namespace emulator

using namespace emulator;

#define ENTER_DEVICE(device)                              \
    const std::lock_guard<std::mutex> guard(driver_lock); \
    if (const CUresult refusal = check_device(device))    \
    return refusal

emulator_counts emulator_read_counts()
{
    const std::lock_guard<std::mutex> guard(driver_lock);
    return counts;
}

CUresult cuDriverGetVersion(int *version)
{
    *version = has_fault("old_driver") ? 12040 : CUDA_VERSION;
    return CUDA_SUCCESS;
}

CUresult cuInit(unsigned flags)
{
    const std::lock_guard<std::mutex> guard(driver_lock);
    if (flags)
        return refuse(CUDA_ERROR_INVALID_VALUE, "cuInit takes no flags");
    if (has_fault("crash_at_start"))
        raise(SIGSEGV);
    while (has_fault("hang_at_start"))
        pause();
    if (has_fault("no_card"))
        return CUDA_ERROR_NO_DEVICE;
    initialised = true;
    return CUDA_SUCCESS;
}

CUresult cuGetErrorString(CUresult error, const char **text)
{
    static const std::pair<CUresult, const char *> texts[] = {
        {CUDA_SUCCESS, "no error"},
        {CUDA_ERROR_INVALID_VALUE, "invalid argument"},
        {CUDA_ERROR_OUT_OF_MEMORY, "out of memory"},
        {CUDA_ERROR_NOT_INITIALIZED, "initialization error"},
        {CUDA_ERROR_NO_DEVICE, "no CUDA-capable device is detected"},
        {CUDA_ERROR_INVALID_DEVICE, "invalid device ordinal"},
        {CUDA_ERROR_INVALID_IMAGE, "device kernel image is invalid"},
        {CUDA_ERROR_INVALID_CONTEXT, "invalid device context"},
        {CUDA_ERROR_NO_BINARY_FOR_GPU, "no kernel image is available for execution on the device"},
        {CUDA_ERROR_INVALID_HANDLE, "invalid resource handle"},
        {CUDA_ERROR_NOT_FOUND, "named symbol not found"},
        {CUDA_ERROR_NOT_READY, "device not ready"},
        {CUDA_ERROR_ILLEGAL_ADDRESS, "an illegal memory access was encountered"},
        {CUDA_ERROR_NOT_SUPPORTED, "operation not supported"},
    };
    *text = nullptr;
    for (const auto &known : texts)
        if (known.first == error)
            *text = known.second;
    return *text ? CUDA_SUCCESS : CUDA_ERROR_INVALID_VALUE;
}

CUresult cuDeviceGetCount(int *count)
{
    ENTER_DEVICE(0);
    *count = 1;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGet(CUdevice *device, int ordinal)
{
    ENTER_DEVICE(ordinal);
    *device = ordinal;
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetName(char *name, int room, CUdevice device)
{
    ENTER_DEVICE(device);
    snprintf(name, room, "Emulated sm_%d", card().number);
    return CUDA_SUCCESS;
}

CUresult cuDeviceGetAttribute(int *value, CUdevice_attribute attribute, CUdevice device)
{
    ENTER_DEVICE(device);
    const std::pair<CUdevice_attribute, int> values[] = {
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, card().number / 10},
        {CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR, card().number % 10},
        {CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT, multiprocessors()},
        {CU_DEVICE_ATTRIBUTE_INTEGRATED, 0},
        {CU_DEVICE_ATTRIBUTE_MAX_SHARED_MEMORY_PER_BLOCK_OPTIN, card().shared_bytes},
        {CU_DEVICE_ATTRIBUTE_L2_CACHE_SIZE, 1 << 20},
    };
    for (const auto &known : values)
        if (known.first == attribute) {
            *value = known.second;
            return CUDA_SUCCESS;
        }
    return refuse(CUDA_ERROR_INVALID_VALUE, "the device's attribute %d is not emulated", attribute);
}

CUresult cuDeviceTotalMem(size_t *bytes, CUdevice device)
{
    ENTER_DEVICE(device);
    *bytes = memory_bytes;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRetain(CUcontext *context, CUdevice device)
{
    ENTER_DEVICE(device);
    if (sticky_error)
        return sticky_error;
    primary.references++;
    *context = &primary;
    return CUDA_SUCCESS;
}

CUresult cuDevicePrimaryCtxRelease(CUdevice device)
{
    ENTER_DEVICE(device);
    if (!primary.references)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is released too often");
    /* A program that shares the context with other libraries would never get these back. */
    if (!--primary.references && counts.objects && !sticky_error && !has_fault("hang"))
        refuse(CUDA_SUCCESS, "%zu objects outlive the context", counts.objects);
    return CUDA_SUCCESS;
}

CUresult cuCtxPushCurrent(CUcontext context)
{
    ENTER_DEVICE(0);
    if (context != &primary || !primary.references)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context that is pushed does not exist");
    if (pushes == 16)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "the context is pushed but never popped");
    pushes++;
    return CUDA_SUCCESS;
}

CUresult cuCtxPopCurrent(CUcontext *context)
{
    if (!pushes)
        return refuse(CUDA_ERROR_INVALID_CONTEXT, "this thread has no context to pop");
    pushes--;
    if (context)
        *context = &primary;
    return CUDA_SUCCESS;
}
