/* The embedded kernels, and finding one by its name. */
#include <assert.h>

#include "compute/gpu/cuda/card.h"

/* The build writes this, with a fat binary for each file of kernels. */
#include "fatbins.inc"

static const void *const IMAGES[] = {FATBINS};

static_assert(COUNT_OF(IMAGES) <= MAX_MODULES, "");

bool cuda_modules_load(struct card *c)
{
    for (size_t i = 0; i < COUNT_OF(IMAGES); i++) {
        CUmodule module = NULL;
        if (!card_check(c, c->cu.cuModuleLoadData(&module, IMAGES[i]), "loading the kernels"))
            return false;
        c->modules[i] = module;
    }
    return true;
}

void cuda_modules_free(struct card *c)
{
    for (size_t i = 0; i < COUNT_OF(IMAGES) && c->modules[i]; i++)
        c->cu.cuModuleUnload(c->modules[i]);
}

static bool find_function(struct card *c, struct function *f, const char *name)
{
    CUresult result = CUDA_ERROR_NOT_FOUND;
    for (size_t i = 0; result == CUDA_ERROR_NOT_FOUND && i < COUNT_OF(IMAGES); i++)
        result = c->cu.cuModuleGetFunction(&f->handle, c->modules[i], name);
    f->name = name;
    return card_check(c, result, name);
}

CUfunction cuda_function(struct card *c, const struct launch_shape *shape)
{
    struct function *f = c->functions;
    while (f->name && f->name != shape->name)
        f++;
    assert(f + 1 < c->functions + MAX_FUNCTIONS);
    if (!f->name && !find_function(c, f, shape->name))
        return NULL;
    if (shape->shared_bytes > f->shared_bytes) {
        const CUresult result = c->cu.cuFuncSetAttribute(
            f->handle, CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES, (int)shape->shared_bytes);
        if (!card_check(c, result, shape->name))
            return NULL;
        f->shared_bytes = shape->shared_bytes;
    }
    return f->handle;
}
