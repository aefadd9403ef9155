/* CUDA's driver API, from a library that is opened at run time: a program starts without one. */
#ifndef TRIT_COMPUTE_CUDA_API_H
#define TRIT_COMPUTE_CUDA_API_H

#include <cuda.h>

#include "base/error.h"

/* Many of these names are macros, such as cuMemAlloc for cuMemAlloc_v2, and are expanded before
 * they are looked up. */
/* clang-format off */
#define CUDA_FUNCTIONS(X) \
    X(cuInit) X(cuGetErrorString) X(cuDeviceGetCount) X(cuDeviceGet) X(cuDeviceGetName) \
    X(cuDeviceGetAttribute) X(cuDeviceTotalMem) X(cuDevicePrimaryCtxRetain) \
    X(cuDevicePrimaryCtxRelease) X(cuCtxPushCurrent) X(cuCtxPopCurrent) X(cuMemGetInfo) \
    X(cuMemAlloc) X(cuMemFree) X(cuMemHostAlloc) X(cuMemHostGetDevicePointer) X(cuMemFreeHost) \
    X(cuModuleLoadData) X(cuModuleUnload) X(cuModuleGetFunction) X(cuFuncSetAttribute) \
    X(cuStreamCreate) X(cuStreamDestroy) X(cuStreamQuery) X(cuLaunchKernelEx) \
    X(cuGraphCreate) X(cuGraphDestroy) X(cuGraphAddKernelNode) X(cuGraphAddDependencies) \
    X(cuGraphInstantiate) X(cuGraphExecDestroy) X(cuGraphExecKernelNodeSetParams) X(cuGraphLaunch)
/* clang-format on */

/* Starts zeroed. */
struct cuda_api {
    void *library;
    int version;                              /* of CUDA that the driver supports, such as 13000 */
#define DECLARE(name) __typeof__(name) *name; /* NOLINT(bugprone-macro-parentheses) */
    CUDA_FUNCTIONS(DECLARE)
#undef DECLARE
};

/* Opens and initialises the driver, after asking cuDriverGetVersion whether it is new enough. Fails
 * with TRIT_E_NOT_FOUND without a driver or a card. The library is never closed, since the driver
 * keeps threads of its own. */
int cuda_api_open(struct cuda_api *api, struct trit_error *err);

/* Returns 0 for CUDA_SUCCESS, and otherwise fails with "CUDA: <doing>: <why>". */
int cuda_api_check(const struct cuda_api *api, CUresult result, const char *doing,
                   struct trit_error *err);

#endif
