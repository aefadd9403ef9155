/* Times the vision tower on pictures of noise, and prints a JSON object for each.
 *
 *     build/bench_vision MODEL MMPROJ SIDE...
 *
 * A picture is SIDE tokens each way. Of MODEL only the header is read, so the peak of resident
 * memory is the tower's own. TRIT_ISA caps the kernels, and TRIT_NO_QUANTIZE keeps floats. */
#include <stdio.h>
#include <stdlib.h>

#include "base/os/os.h"
#include "base/system.h"
#include "model/vision/vision.h"

static void report(const struct backend *b, const struct vision_info *info, size_t side,
                   double seconds, double longest)
{
    printf("{\"tokens\": %zu, \"kernels\": \"%s\", \"threads\": %zu, \"seconds\": %.3f, "
           "\"longest_step\": %.3f, \"weights_mib\": %.0f, \"peak_mib\": %.0f",
           side * side, b->kernels, pool_size(b->workers), seconds, longest,
           (double)info->memory_bytes / (1 << 20), (double)os_peak_memory() / (1 << 20));
    for (enum operation op = 0; op < OP_COUNT; op++)
        if (b->profile->calls[op])
            printf(", \"%s\": %.3f", operation_name(op), b->profile->seconds[op]);
    puts("}");
    fflush(stdout);
}

static int measure(struct tower *tower, struct backend *b, const struct vision_info *info,
                   size_t side, struct trit_error *err)
{
    const size_t pixels = side * VISION_UNIT;
    uint8_t *rgb = calloc(pixels * pixels + 1, 3);
    if (!rgb)
        return fail_nomem(err);
    for (size_t i = 0; i < 3 * pixels * pixels; i++)
        rgb[i] = (uint8_t)((uint32_t)(i * i * 2654435761U) >> 24);

    struct profile profile = {0};
    struct encoding *e = NULL;
    double start = clock_seconds(), longest = 0;
    b->profile = &profile;
    int rc = encoding_new(&e, tower, &(struct trit_image){rgb, pixels, pixels, 0}, err);
    while (!rc && !encoding_done(e)) {
        const double before = clock_seconds();
        rc = encoding_step(e, err);
        const double taken = clock_seconds() - before;
        longest = taken > longest ? taken : longest;
    }
    if (!rc)
        report(b, info, side, clock_seconds() - start, longest);
    b->profile = NULL;
    encoding_free(e);
    free(rgb);
    return rc;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: bench_vision MODEL MMPROJ SIDE...\n", stderr);
        return 2;
    }
    const bool quantize = !getenv("TRIT_NO_QUANTIZE");
    struct trit_error err = {0};
    struct checkpoint *checkpoint = NULL;
    struct vision_info info = {0};
    struct tower *tower = NULL;
    int rc = checkpoint_open(&checkpoint, argv[1], true, &err);
    struct model model = {.checkpoint = checkpoint};
    if (!rc)
        rc = vision_probe(&info, checkpoint, argv[2], quantize, &err);
    if (!rc)
        rc = pool_new(&model.workers, default_threads(), &err);
    if (!rc)
        rc = backend_open_cpu(&model.backend, model.workers, getenv("TRIT_ISA"), &err);
    if (!rc)
        rc = tower_new(&tower, &model, argv[2], quantize, &err);
    while (!rc && !tower_loaded(tower))
        rc = tower_load_step(tower, &err);
    for (int i = 3; !rc && i < argc; i++)
        rc = measure(tower, model.backend, &info, strtoul(argv[i], NULL, 10), &err);
    if (rc)
        fprintf(stderr, "bench_vision: %s\n", err.message);
    tower_free(tower);
    if (model.backend)
        model.backend->free(model.backend);
    pool_free(model.workers);
    checkpoint_close(checkpoint);
    return rc != 0;
}
