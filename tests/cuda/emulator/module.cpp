/* Modules and their kernels, and the limits on a launch. */
#include "fatbin.h"

struct CUfunc_st {
    const emulator::kernel *code;
    uint32_t shared_limit;
};

struct CUmod_st {
    std::map<std::string, CUfunc_st> functions;
};

namespace emulator
{

constexpr uint32_t default_shared_limit = 48 << 10;

static handles<CUmod_st> modules;

static std::map<std::string, kernel> &kernels()
{
    static std::map<std::string, kernel> registered;
    return registered;
}

bool register_kernel(const kernel &k) noexcept
{
    kernels()[k.name] = k;
    return true;
}

static CUresult check_function(CUfunction function)
{
    for (const auto &module : modules.held)
        for (const auto &named : module.second->functions)
            if (&named.second == function)
                return CUDA_SUCCESS;
    return refuse(CUDA_ERROR_INVALID_HANDLE, "a kernel is in no loaded module");
}

static bool within(index3 size, index3 most)
{
    return size.x - 1 < most.x && size.y - 1 < most.y && size.z - 1 < most.z;
}

CUresult describe_launch(launch &out, CUfunction function, index3 grid, index3 block,
                         uint32_t shared_bytes, void **params, void **extra)
{
    if (const CUresult result = check_function(function))
        return result;
    const kernel &k = *function->code;
    const uint32_t threads = block.x * block.y * block.z;
    if (!within(grid, {INT32_MAX, UINT16_MAX, UINT16_MAX}))
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s has a grid of (%u, %u, %u)", k.name, grid.x,
                      grid.y, grid.z);
    if (!within(block, {max_block_threads, max_block_threads, 64}) || threads % warp_size ||
        threads > k.max_threads || threads > max_block_threads)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s has a block of (%u, %u, %u)", k.name, block.x,
                      block.y, block.z);
    if (shared_bytes > function->shared_limit)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s has %u bytes of shared memory, and may have %u",
                      k.name, shared_bytes, function->shared_limit);
    if (!params || !params[0] || extra)
        return refuse(CUDA_ERROR_INVALID_VALUE, "%s needs its one argument in kernelParams",
                      k.name);
    const char *argument = static_cast<const char *>(params[0]);
    out = {&k, grid, block, shared_bytes, false, {argument, argument + k.params_bytes}};
    return CUDA_SUCCESS;
}

} // namespace emulator

using namespace emulator;

CUresult cuModuleLoadData(CUmodule *module, const void *image)
{
    ENTER_CONTEXT();
    std::map<std::string, size_t> compiled;
    if (const CUresult result = read_fatbin(compiled, image))
        return result;
    CUmod_st loaded;
    for (const auto &[name, params_bytes] : compiled) {
        const auto found = kernels().find(name);
        if (found == kernels().end() || found->second.params_bytes != params_bytes)
            return refuse(CUDA_ERROR_INVALID_IMAGE,
                          "the emulator has no kernel %s that takes %zu bytes; build it again",
                          name.c_str(), params_bytes);
        loaded.functions[name] = {&found->second, default_shared_limit};
    }
    *module = modules.create();
    **module = std::move(loaded);
    return CUDA_SUCCESS;
}

CUresult cuModuleUnload(CUmodule module)
{
    ENTER_CONTEXT();
    const CUresult result = finish_streams();
    return result ? result : modules.destroy(module);
}

CUresult cuModuleGetFunction(CUfunction *function, CUmodule module, const char *name)
{
    ENTER_CONTEXT();
    if (!modules.has(module))
        return refuse(CUDA_ERROR_INVALID_HANDLE, "%s is sought in no loaded module", name);
    const auto found = module->functions.find(name);
    if (found == module->functions.end())
        return CUDA_ERROR_NOT_FOUND;
    *function = &found->second;
    return CUDA_SUCCESS;
}

CUresult cuFuncSetAttribute(CUfunction function, CUfunction_attribute attribute, int value)
{
    ENTER_CONTEXT();
    if (const CUresult result = check_function(function))
        return result;
    if (attribute == CU_FUNC_ATTRIBUTE_PREFERRED_SHARED_MEMORY_CARVEOUT && value >= -1 &&
        value <= 100)
        return CUDA_SUCCESS;
    if (attribute != CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES ||
        static_cast<uint32_t>(value) > card().shared_bytes)
        return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d of %s cannot be %d on sm_%d",
                      attribute, function->code->name, value, card().number);
    function->shared_limit = value;
    return CUDA_SUCCESS;
}
