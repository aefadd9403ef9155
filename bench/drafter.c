/* Times the parts of a round of speculation, and prints a JSON object of medians for each depth.
 *
 *     build/bench_drafter MODEL DRAFTER DEPTH...
 *
 * DRAFTER is a file, or "mtp". To spare running a long prompt, only the drafter stands at DEPTH:
 * the model stays near its start, where the pass that checks the drafts is at its cheapest. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "base/clock.h"
#include "model/draft/draft.h"
#include "model/sequence.h"

enum { ROUNDS = 9, DRAFTS = 4, ROWS = DRAFTS + 1 };
enum step { PROPOSE, VERIFY, INGEST, REPLAY, STEPS };

struct bench {
    struct model *m;
    struct drafter *d;
    struct sequence model, drafter;
    struct buffer *log;
    float *logits;
    struct input_row *inputs;
};

static int propose(struct bench *b, struct trit_error *err)
{
    struct sequence *s = &b->drafter;
    int32_t anchor = 100, drafts[DRAFTS];
    size_t count = 0;
    int rc = sequence_draft_reserve(b->m, s, b->d, b->d->scratch_rows, err);
    const struct draft_request request = {&anchor, 1, text_place(s->length),
                                          sequence_draft_segment(s, 0, b->d->scratch_rows),
                                          min_size(DRAFTS, b->d->max_drafts)};
    if (!rc)
        rc = b->d->propose(b->d, &request, drafts, &count, err);
    for (size_t i = 0; i < count; i++)
        b->inputs[i + 1].token = drafts[i];
    return rc;
}

static int verify(struct bench *b, struct trit_error *err)
{
    struct output outputs[ROWS];
    for (size_t i = 0; i < ROWS; i++) {
        b->inputs[i].place = text_place(b->model.length + i);
        outputs[i] = (struct output){i, b->logits};
    }
    int rc = sequence_reserve(b->m, &b->model, ROWS, err);
    struct segment s = sequence_segment(&b->model, 0, ROWS);
    s.log = b->log;
    const struct pass pass = {{&s, 1, ROWS}, b->inputs, outputs, ROWS, b->d->observer};
    return rc ? rc : model_forward(b->m, &pass, err);
}

static int ingest_rows(struct bench *b, size_t count, struct trit_error *err)
{
    int rc = sequence_draft_reserve(b->m, &b->drafter, b->d, count, err);
    const struct segment s = sequence_draft_segment(&b->drafter, 0, count);
    b->drafter.length += count;
    return rc ? rc : b->d->ingest(b->d, b->inputs, &s, err);
}

static int ingest(struct bench *b, struct trit_error *err)
{
    return ingest_rows(b, ROWS, err);
}

static int replay(struct bench *b, struct trit_error *err)
{
    if (b->log)
        model_replay(b->m, b->model.state->buffer, b->log, DRAFTS);
    b->model.length += DRAFTS;
    return b->m->backend->finish(b->m->backend, err);
}

static int compare(const void *a, const void *b)
{
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static int measure(struct bench *b, size_t depth, struct trit_error *err)
{
    static int (*const run[STEPS])(struct bench *, struct trit_error *) = {propose, verify, ingest,
                                                                           replay};
    static const char *const names[STEPS] = {"propose", "verify", "ingest", "replay"};
    const size_t from = b->drafter.length;
    double seconds[STEPS][ROUNDS], start = clock_seconds(), total = 0;
    int rc = 0;
    while (!rc && b->drafter.length < depth)
        rc = ingest_rows(b, b->m->batch, err);
    const double per_token =
        (clock_seconds() - start) / (double)max_size(1, b->drafter.length - from);
    for (size_t i = 0; !rc && i < (size_t)ROUNDS * STEPS; i++) {
        start = clock_seconds();
        rc = run[i % STEPS](b, err);
        seconds[i % STEPS][i / STEPS] = clock_seconds() - start;
    }
    if (rc)
        return rc;
    printf("{\"depth\": %zu, \"kernels\": \"%s\", \"threads\": %zu, \"prompt_ms_per_token\": %.2f",
           depth, b->m->backend->kernels, b->m->backend->threads, 1e3 * per_token);
    for (enum step step = 0; step < STEPS; step++) {
        qsort(seconds[step], ROUNDS, sizeof(double), compare);
        total += seconds[step][ROUNDS / 2];
        printf(", \"%s_ms\": %.1f", names[step], 1e3 * seconds[step][ROUNDS / 2]);
    }
    printf(", \"round_over_verify\": %.3f}\n", total / seconds[VERIFY][ROUNDS / 2]);
    fflush(stdout);
    return 0;
}

static int measure_all(struct bench *b, char **depths, struct trit_error *err)
{
    struct backend *backend = b->m->backend;
    b->log = b->m->state_bytes ? backend->buffer_new(backend, model_log_bytes(b->m)) : NULL;
    b->logits = malloc(b->m->checkpoint->hp.vocabulary * sizeof *b->logits);
    b->inputs = calloc(b->m->batch, sizeof *b->inputs);
    int rc = b->logits && b->inputs && (b->log || !b->m->state_bytes) ? 0 : fail_nomem(err);
    for (; !rc && *depths; depths++)
        rc = measure(b, strtoul(*depths, NULL, 10), err);
    sequence_free(b->m, &b->model);
    sequence_free(b->m, &b->drafter);
    backend->buffer_free(backend, b->log);
    free(b->logits);
    free(b->inputs);
    return rc;
}

int main(int argc, char **argv)
{
    if (argc < 4) {
        fputs("usage: bench_drafter MODEL DRAFTER DEPTH...\n", stderr);
        return 2;
    }
    struct bench b = {0};
    const bool mtp = !strcmp(argv[2], "mtp");
    struct trit_error err = {0};
    struct checkpoint *checkpoint = NULL;
    int rc = checkpoint_open(&checkpoint, argv[1], true, &err);
    if (!rc)
        rc = model_load(&b.m, checkpoint, &(struct trit_model_options){.isa = getenv("TRIT_ISA")},
                        &err);
    if (!rc)
        rc = drafter_open(&b.d, b.m, mtp ? NULL : argv[2], mtp ? TRIT_SPEC_MTP : TRIT_SPEC_AUTO,
                          &err);
    if (!rc) {
        rc = measure_all(&b, argv + 3, &err);
        b.d->free(b.d);
    }
    if (rc)
        fprintf(stderr, "bench_drafter: %s\n", err.message);
    model_free(b.m);
    checkpoint_close(checkpoint);
    return rc != 0;
}
