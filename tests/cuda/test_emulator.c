/* The emulator's guards do fire: otherwise its silence in the other tests means nothing. Each case
 * makes one mistake, with the kernels of probes.cu. */
#include "unit.h"

#include <pthread.h>
#include <string.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/memory.h"
#include "compute/gpu/cuda/api.h"
#include "probes.h"

#ifdef __clang_analyzer__ /* which runs before anything is built */
static const long long probes[1];
#else
#include "probes.inc"
#endif

enum { THREADS = 64, WORDS = 1024, BYTES = WORDS * sizeof(uint32_t) };

static const uint32_t POISON = UINT32_MAX;

static struct cuda_api cu;
static CUcontext context;
static CUmodule module;
static CUstream stream;
static uint32_t *in, *out; /* the host's, which the device can reach */
static CUdeviceptr memory; /* the device's */

#define succeeds(call) assert_int_equal(cu.call, CUDA_SUCCESS)

static int open_card(void **state)
{
    (void)state;
    assert_int_equal(cuda_api_open(&cu, NULL), 0);
    succeeds(cuDevicePrimaryCtxRetain(&context, 0));
    succeeds(cuCtxPushCurrent(context));
    succeeds(cuModuleLoadData(&module, probes));
    succeeds(cuStreamCreate(&stream, CU_STREAM_NON_BLOCKING));
    succeeds(cuMemHostAlloc((void **)&in, BYTES, CU_MEMHOSTALLOC_DEVICEMAP));
    succeeds(cuMemHostAlloc((void **)&out, BYTES, CU_MEMHOSTALLOC_DEVICEMAP));
    succeeds(cuMemAlloc(&memory, BYTES));
    return 0;
}

static uint64_t at(const void *host)
{
    return (uintptr_t)host;
}

struct probe {
    const char *name;
    struct probe_params params;
    unsigned blocks, threads, shared_bytes; /* 0 for one block, and for THREADS */
    bool early;
};

static CUfunction function_named(const char *name)
{
    CUfunction function = NULL;
    succeeds(cuModuleGetFunction(&function, module, name));
    return function;
}

static CUresult launch(struct probe p)
{
    CUlaunchAttribute early = {.id = CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION,
                               .value.programmaticStreamSerializationAllowed = 1};
    const unsigned blocks = p.blocks ? p.blocks : 1, threads = p.threads ? p.threads : THREADS;
    const CUlaunchConfig config = {blocks,         1,      1,      threads, 1, 1,
                                   p.shared_bytes, stream, &early, p.early};
    return cu.cuLaunchKernelEx(&config, function_named(p.name), &(void *){&p.params}, NULL);
}

static CUresult finish(void)
{
    const CUresult first = cu.cuStreamQuery(stream);
    return first == CUDA_ERROR_NOT_READY ? cu.cuStreamQuery(stream) : first;
}

static void run(struct probe p)
{
    assert_int_equal(launch(p), CUDA_SUCCESS);
    assert_int_equal(finish(), CUDA_SUCCESS);
}

static size_t count_of_word(uint32_t word)
{
    size_t count = 0;
    for (size_t i = 0; i < THREADS; i++)
        count += out[i] == word;
    return count;
}

static void test_work_waits_until_it_is_waited_for(void **state)
{
    (void)state;
    in[0] = out[0] = 1;
    assert_int_equal(launch((struct probe){"probe_add", .params = {at(out), at(in), 10}}), 0);
    assert_int_equal(cu.cuStreamQuery(stream), CUDA_ERROR_NOT_READY);
    assert_int_equal(out[0], 1);
    in[0] = 2;
    succeeds(cuStreamQuery(stream));
    assert_int_equal(out[0], 12);
}

static void test_new_memory_is_poisoned(void **state)
{
    (void)state;
    CUdeviceptr fresh = 0;
    succeeds(cuMemAlloc(&fresh, BYTES));
    run((struct probe){"probe_add", .params = {at(out), fresh, 0}});
    assert_int_equal(count_of_word(POISON), THREADS);
    succeeds(cuMemFree(fresh));
}

static void test_a_missing_barrier_reads_poison(void **state)
{
    (void)state;
    run((struct probe){"probe_reverse", {at(out), 0, true}, .shared_bytes = 4 * THREADS});
    for (size_t i = 0; i < THREADS; i++)
        assert_int_equal(out[i], THREADS - 1 - i);
    run((struct probe){"probe_reverse", {at(out), 0, false}, .shared_bytes = 4 * THREADS});
    assert_int_equal(count_of_word(POISON), THREADS / 2);
}

static void test_a_copy_lands_only_when_it_is_waited_for(void **state)
{
    (void)state;
    for (uint32_t i = 0; i < WORDS; i++)
        in[i] = i;
    run((struct probe){"probe_copy_groups", {at(out), at(in), 0}, .shared_bytes = 32 * THREADS});
    for (uint32_t i = 0; i < 8 * THREADS; i++)
        assert_int_equal(out[i], i % 8 < 4 ? i : POISON);
}

static void test_an_early_kernel_sees_old_memory_until_it_waits(void **state)
{
    (void)state;
    for (uint32_t waits = 0; waits < 2; waits++) {
        const char *name = waits ? "probe_add" : "probe_read_before_waiting";
        run((struct probe){"probe_add", .params = {memory, 0, 1}});
        assert_int_equal(launch((struct probe){"probe_add", .params = {memory, 0, 2}}), 0);
        run((struct probe){name, {at(out), memory, 0}, .early = true});
        assert_int_equal(count_of_word(1), !waits);
        assert_int_equal(count_of_word(2), THREADS - !waits);
    }
}

static void test_the_seed_alone_orders_the_threads(void **state)
{
    (void)state;
    static const char *const seeds[] = {"1", "2", "1"};
    static uint32_t orders[3][WORDS];
    for (size_t i = 0; i < COUNT_OF(seeds); i++) {
        setenv("TRIT_EMULATOR_SEED", seeds[i], 1);
        in[0] = 0;
        run((struct probe){"probe_order", {at(out), at(in), 0}, .blocks = WORDS / THREADS});
        assert_int_equal(in[0], WORDS);
        memcpy(orders[i], out, BYTES);
    }
    assert_memory_equal(orders[0], orders[2], BYTES);
    assert_int_not_equal(orders[0][0] / THREADS, orders[1][0] / THREADS);
    assert_int_not_equal(orders[0][0] % 32, orders[1][0] % 32);
}

/* The halves are small integers, so no rounding is left to choose. */
static void test_tensor_cores_multiply_matrices(void **state)
{
    (void)state;
    struct probe_factors *f = (struct probe_factors *)in;
    const struct probe_products *got = (const struct probe_products *)out;
    for (int i = 0; i < 16 * 32; i++) {
        f->bytes_a[i / 32][i % 32] = (int8_t)(i * i % 257 % 256 - 128);
        f->bytes_b[i / 16][i % 8] = (int8_t)(i * i * 7 % 263 % 256 - 128);
        f->halves_a[i / 32][i % 16] = (float)(i * i % 61 - 30);
        f->halves_b[i / 32][i % 8] = (float)(i * i % 53 - 26);
    }
    run((struct probe){"probe_multiply", {at(out), at(in), 3}, .threads = 32});
    for (size_t row = 0; row < 16; row++)
        for (size_t column = 0; column < 8; column++) {
            int32_t bytes = 0;
            float halves = 0;
            for (size_t k = 0; k < 32; k++)
                bytes += f->bytes_a[row][k] * f->bytes_b[k][column];
            for (size_t k = 0; k < 16; k++)
                halves += f->halves_a[row][k] * f->halves_b[k][column];
            assert_int_equal(got->bytes[row][column], 3 * bytes);
            assert_true(got->halves[row][column] == 3 * halves);
        }
}

static void test_a_graph_keeps_its_arguments_until_they_are_set(void **state)
{
    (void)state;
    struct probe_params params = {at(out), at(out), 1};
    const CUDA_KERNEL_NODE_PARAMS described = {
        function_named("probe_add"), 1, 1, 1, THREADS, 1, 1, .kernelParams = &(void *){&params}};
    CUgraph graph = NULL;
    CUgraphNode node = NULL;
    CUgraphExec executable = NULL;
    out[0] = 0;
    succeeds(cuGraphCreate(&graph, 0));
    succeeds(cuGraphAddKernelNode(&node, graph, NULL, 0, &described));
    params.n = 10;
    succeeds(cuGraphInstantiate(&executable, graph, 0));
    succeeds(cuGraphLaunch(executable, stream));
    succeeds(cuGraphExecKernelNodeSetParams(executable, node, &described));
    succeeds(cuGraphLaunch(executable, stream));
    succeeds(cuGraphDestroy(graph));
    assert_int_equal(cu.cuGraphExecKernelNodeSetParams(executable, node, &described),
                     CUDA_ERROR_INVALID_VALUE);
    succeeds(cuGraphExecDestroy(executable));
    assert_int_equal(finish(), CUDA_SUCCESS);
    assert_int_equal(out[0], 11);
}

static void test_the_limits_of_the_card_hold(void **state)
{
    (void)state;
    const CUfunction_attribute shared = CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES;
    const struct probe large = {"probe_shift", {memory, 0, 0}, .shared_bytes = 65 << 10};
    CUfunction function = function_named(large.name);
    assert_int_equal(launch(large), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(launch((struct probe){large.name, .threads = 288}), CUDA_ERROR_INVALID_VALUE);
    const CUlaunchConfig tall = {1, UINT16_MAX + 1, 1, THREADS, 1, 1, .hStream = stream};
    assert_int_equal(cu.cuLaunchKernelEx(&tall, function, &(void *){in}, NULL),
                     CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cu.cuMemAlloc(&(CUdeviceptr){0}, 0), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cu.cuMemFree(memory + 256), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(cu.cuModuleGetFunction(&(CUfunction){0}, module, "probe"),
                     CUDA_ERROR_NOT_FOUND);

    setenv("TRIT_EMULATOR_ARCH", "75", 1);
    assert_int_equal(cu.cuFuncSetAttribute(function, shared, 65 << 10), CUDA_ERROR_INVALID_VALUE);
    assert_int_equal(launch((struct probe){large.name, .early = true}), CUDA_ERROR_NOT_SUPPORTED);
    setenv("TRIT_EMULATOR_ARCH", "70", 1);
    assert_int_equal(cu.cuModuleLoadData(&(CUmodule){0}, probes), CUDA_ERROR_NO_BINARY_FOR_GPU);
    unsetenv("TRIT_EMULATOR_ARCH");
    succeeds(cuFuncSetAttribute(function, shared, 65 << 10));
    run(large);
}

static void *allocate_without_a_context(void *result)
{
    *(CUresult *)result = cu.cuMemAlloc(&(CUdeviceptr){0}, 1);
    return NULL;
}

static void test_a_context_is_current_in_one_thread(void **state)
{
    (void)state;
    pthread_t thread;
    CUresult result = CUDA_SUCCESS;
    assert_int_equal(pthread_create(&thread, NULL, allocate_without_a_context, &result), 0);
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(result, CUDA_ERROR_INVALID_CONTEXT);
}

/* The system reports an address that it cannot read, where the program itself would crash. */
static void test_the_host_cannot_read_the_memory_of_the_device(void **state)
{
    (void)state;
    int ends[2];
    run((struct probe){"probe_add", .params = {memory, 0, 1}});
    assert_int_equal(pipe(ends), 0);
    assert_int_equal(write(ends[1], in, 1), 1);
    assert_int_equal(syscall(SYS_write, ends[1], memory, 1), -1);
    close(ends[0]);
    close(ends[1]);
}

/* A failed kernel ruins its process, so it runs in a child. */
static void assert_fails(struct probe p, const char *words)
{
    char said[1024] = "";
    int ends[2], status = 0;
    assert_int_equal(pipe(ends), 0);
    const pid_t child = fork();
    if (!child) {
        dup2(ends[1], STDERR_FILENO);
        _exit(launch(p) || finish() != CUDA_ERROR_ILLEGAL_ADDRESS ||
              cu.cuMemAlloc(&memory, 1) != CUDA_ERROR_ILLEGAL_ADDRESS);
    }
    close(ends[1]);
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_true(read(ends[0], said, sizeof said - 1) >= 0);
    close(ends[0]);
    if (status || !strstr(said, words) || !strstr(said, p.name))
        fail_msg("%s left with %d, and \"%s\" should say \"%s\"", p.name, status, said, words);
}

static void test_a_faulty_kernel_fails_for_good(void **state)
{
    (void)state;
    static uint32_t unknown[THREADS];
    const struct {
        struct probe probe;
        const char *words;
    } cases[] = {
        {{"probe_add", .params = {at(unknown), 0, 0}}, "in no allocation"},
        {{"probe_add", .params = {memory + BYTES - 4, 0, 0}}, "outside every allocation"},
        {{"probe_load_vector", .params = {memory, memory, 8}}, "misaligned"},
        {{"probe_copy_groups", {memory, memory + 8, 0}, .shared_bytes = BYTES}, "misaligned"},
        {{"probe_copy_groups", {memory, memory, 0}, .shared_bytes = 64}, "of shared memory"},
        {{"probe_reverse", {memory, 0, 1}, .shared_bytes = 4 * THREADS - 16}, "end of shared"},
        {{"probe_shift", .params = {memory, 0, 32}}, "a shift by too many bits"},
        {{"probe_partial_barrier", .params = {0, 0, 32}}, "the sync_block of line"},
        {{"probe_partial_barrier", .params = {0, 0, 63}}, "the sync_block of line"},
        {{"probe_partial_shuffle", .params = {memory, 0, 31}}, "an operation of the warp"},
        {{"probe_never_wait", {memory, 0, 0}, .early = true}, "never called wait_for_earlier"},
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_fails(cases[i].probe, cases[i].words);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_work_waits_until_it_is_waited_for),
        cmocka_unit_test(test_new_memory_is_poisoned),
        cmocka_unit_test(test_a_missing_barrier_reads_poison),
        cmocka_unit_test(test_a_copy_lands_only_when_it_is_waited_for),
        cmocka_unit_test(test_an_early_kernel_sees_old_memory_until_it_waits),
        cmocka_unit_test(test_the_seed_alone_orders_the_threads),
        cmocka_unit_test(test_tensor_cores_multiply_matrices),
        cmocka_unit_test(test_a_graph_keeps_its_arguments_until_they_are_set),
        cmocka_unit_test(test_the_limits_of_the_card_hold),
        cmocka_unit_test(test_a_context_is_current_in_one_thread),
        cmocka_unit_test(test_the_host_cannot_read_the_memory_of_the_device),
        cmocka_unit_test(test_a_faulty_kernel_fails_for_good),
    };
    return cmocka_run_group_tests(tests, open_card, NULL);
}
