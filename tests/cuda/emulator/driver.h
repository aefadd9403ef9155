/* What the parts of the stand-in for libcuda share. One lock covers all of it.
 *
 * Whatever a real driver would refuse, or would punish only now and then, is reported on standard
 * error in a line that starts with "CUDA emulator:". The tests fail on any such line.
 *
 * The emulator holds the kernels' source compiled as C++, and runs each thread as a fiber.
 *
 *   - New global and shared memory is full of NaNs, which shows a read of what was never written.
 *   - Unmapped pages surround each allocation, and pointers, indices and alignment are checked.
 *   - The card's memory is protected between launches, so the host cannot read it.
 *   - Nothing runs until it is waited for, which shows a buffer that is reused too early.
 *   - Blocks, warps and threads run in a seeded random order, which shows a missing barrier. A
 *     barrier or shuffle that some threads miss fails the kernel.
 *   - One thread of each kernel starts before the earlier kernels have run, which shows a read
 *     before wait_for_earlier_kernels.
 *   - Each kernel and the size of its parameters are compared with nvcc's cubin.
 *   - A launch over the card's limits, a stale handle or a thread without a context fails the call.
 *
 * It runs neither nvcc's machine code nor inline PTX, and it misses an overrun from one buffer into
 * the next within an allocation. Its tensor cores follow the PTX manual's layout, but round their
 * float sums in their own way. Only a card checks those. */
#ifndef TRIT_TESTS_EMULATOR_DRIVER_H
#define TRIT_TESTS_EMULATOR_DRIVER_H

#pragma GCC visibility push(default)
#include <cuda.h>

#include "counts.h"
#pragma GCC visibility pop

#include <map>
#include <memory>
#include <mutex>

#include "block.h"
#include "settings.h"

namespace emulator
{

constexpr size_t memory_bytes = size_t{2} << 30;

extern std::mutex driver_lock;
extern emulator_counts counts;
/* Once a kernel has failed, every call in a context returns this, for the life of the process. */
extern CUresult sticky_error;

/* Reports a misuse, and returns `result`. */
CUresult refuse(CUresult result, const char *format, ...) __attribute__((format(printf, 2, 3)));
CUresult check_context(const char *function);

/* The first statement of a function that needs a current context. */
#define ENTER_CONTEXT()                                             \
    const std::lock_guard<std::mutex> guard(emulator::driver_lock); \
    if (const CUresult refusal = emulator::check_context(__func__)) \
    return refusal

/* The objects of one kind that the program holds, so that a stale handle is refused. */
template <typename T> struct handles {
    std::map<const T *, std::unique_ptr<T>> held;

    T *create()
    {
        T *object = new T();
        held[object].reset(object);
        counts.objects++;
        return object;
    }

    bool has(const T *object) const
    {
        return held.count(object);
    }

    CUresult destroy(const T *object)
    {
        if (!held.erase(object))
            return refuse(CUDA_ERROR_INVALID_HANDLE, "what is destroyed does not exist");
        counts.objects--;
        return CUDA_SUCCESS;
    }
};

/* While one exists, the device's memory can be read and written. */
struct memory_access {
    memory_access();
    ~memory_access();
};

/* Checks a launch against the kernel and the card, and copies its argument. */
CUresult describe_launch(launch &out, CUfunction function, index3 grid, index3 block,
                         uint32_t shared_bytes, void **params, void **extra);

CUresult enqueue(CUstream stream, const launch &work);
/* Runs what every stream holds, as the calls do that wait for the whole device. */
CUresult finish_streams();
/* Runs launches in their order. Returns false if a kernel failed. */
bool run_launches(const std::vector<launch> &launches);

} // namespace emulator

#endif
