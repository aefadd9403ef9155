/* Streams. Nothing runs until the program waits for it, and the first query always finds the work
 * unfinished. So a program that reuses a buffer too early, or reads one, gets wrong results. */
#include "driver.h"

struct CUstream_st {
    std::vector<emulator::launch> queue;
    bool was_queried; /* since the last launch */
};

namespace emulator
{

static handles<CUstream_st> streams;

static CUresult check_stream(CUstream stream)
{
    return streams.has(stream) ? CUDA_SUCCESS
                               : refuse(CUDA_ERROR_INVALID_HANDLE, "the stream does not exist");
}

CUresult enqueue(CUstream stream, const launch &work)
{
    if (const CUresult result = check_stream(stream))
        return result;
    stream->queue.push_back(work);
    stream->was_queried = false;
    return CUDA_SUCCESS;
}

static CUresult finish(CUstream stream)
{
    if (stream->queue.empty())
        return CUDA_SUCCESS;
    if (has_fault("hang"))
        return refuse(CUDA_ERROR_NOT_READY, "this call would wait for ever on a card that hangs");
    if (has_fault("illegal_address") || !run_launches(stream->queue))
        sticky_error = CUDA_ERROR_ILLEGAL_ADDRESS;
    stream->queue.clear();
    return sticky_error;
}

CUresult finish_streams()
{
    for (const auto &stream : streams.held)
        if (const CUresult result = finish(stream.second.get()))
            return result;
    return CUDA_SUCCESS;
}

} // namespace emulator

using namespace emulator;

CUresult cuStreamCreate(CUstream *stream, unsigned flags)
{
    ENTER_CONTEXT();
    if (flags != CU_STREAM_NON_BLOCKING)
        return refuse(CUDA_ERROR_INVALID_VALUE, "only non-blocking streams are emulated");
    *stream = streams.create();
    return CUDA_SUCCESS;
}

CUresult cuStreamDestroy(CUstream stream)
{
    ENTER_CONTEXT();
    CUresult result = check_stream(stream);
    if (!result && !has_fault("hang"))
        result = finish(stream);
    return result ? result : streams.destroy(stream);
}

CUresult cuStreamQuery(CUstream stream)
{
    ENTER_CONTEXT();
    if (const CUresult result = check_stream(stream))
        return result;
    if (!stream->queue.empty() && (!stream->was_queried || has_fault("hang"))) {
        stream->was_queried = true;
        return CUDA_ERROR_NOT_READY;
    }
    return finish(stream);
}

CUresult cuLaunchKernelEx(const CUlaunchConfig *config, CUfunction function, void **params,
                          void **extra)
{
    ENTER_CONTEXT();
    launch work;
    if (const CUresult result =
            describe_launch(work, function, {config->gridDimX, config->gridDimY, config->gridDimZ},
                            {config->blockDimX, config->blockDimY, config->blockDimZ},
                            config->sharedMemBytes, params, extra))
        return result;
    for (unsigned i = 0; i < config->numAttrs; i++) {
        const CUlaunchAttribute &attribute = config->attrs[i];
        if (attribute.id != CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION)
            return refuse(CUDA_ERROR_INVALID_VALUE, "attribute %d is not emulated", attribute.id);
        work.may_start_early = attribute.value.programmaticStreamSerializationAllowed;
    }
    if (work.may_start_early && card().number < 90)
        return refuse(CUDA_ERROR_NOT_SUPPORTED, "a programmatic launch needs sm_90");
    counts.plain_launches++;
    return enqueue(config->hStream, work);
}
