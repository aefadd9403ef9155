/* Each drafter's logits, confidence and drafts against another implementation's, and the promise
 * that they do not depend on how the sequence reached the drafter. See
 * tests/data/drafters/README.md. */
#include "support.h"

#include "model/draft/block.h"
#include "model/sequence.h"

enum { TOKENS = 100, VOCABULARY = 293, MOST = MAX_TENTATIVE - 1, SEQUENCES = 5 };
enum { CANDIDATES = 8 }; /* of the DFlash2 fixtures */

static const size_t ANCHORS[] = {3, 62, 99};

/* As the references hold it. */
struct step {
    float draft, confidence, logits[VOCABULARY];
};

struct proposal {
    struct step steps[MOST];
    float scores[MOST][VOCABULARY]; /* that the selector gives every token, candidate or not */
    size_t count;
};

struct pair {
    const char *target, *file; /* the fixture TARGET-FILE */
    const char *drafter;       /* TARGET-DRAFTER.gguf, or NULL for the MTP head */
    bool floats;               /* nothing is multiplied in integers */
    bool always;               /* also in brief runs */
    bool reduced;              /* the drafter's edition with a reduced vocabulary */
};

static const struct pair PAIRS[] = {
    {"dense-ternary", "hf", "dspark", true, true, false},
    {"dense-1bit", "hf", "dspark", true, false, false},
    {"rotated-v1", "hf", "dspark", true, false, false},
    {"dense-ternary", "hf", "dflash", true, true, false},
    {"hybrid-1bit", "hf", "dflash2", true, false, false},
    {"rotated-v2", "hf", "dflash2", true, false, false},
    {"mtp", "F16.gguf", NULL, true, false, false},
    {"mtp", "hf", NULL, true, true, false},
    {"mtp", "ollama.gguf", NULL, true, true, false},
    {"mtp", "rotated.gguf", NULL, true, true, false},
    {"mtp-own", "F16.gguf", NULL, true, false, false},
    {"dense-ternary", "PQ2_0.gguf", "dspark", false, false, false},
    {"hybrid-1bit", "Q1_0.gguf", "dspark", false, false, false},
    {"rotated-v1", "PQ2_0.gguf", "dspark", false, false, false},
    {"rotated-v2", "mlx", "dflash2", false, true, false},
    {"rotated-v2", "PQ2_0.gguf", NULL, false, false, false},
    {"mtp", "mlx", NULL, true, false, false},
    {"rotated-v2", "mlx-mtp", NULL, false, false, false},
    {"rotated-v1", "hf", "dspark", true, false, true},
    {"dense-ternary", "hf", "dflash", true, true, true},
    {"rotated-v2", "hf", "dflash2", true, false, true},
};

struct rig {
    struct checkpoint *checkpoint;
    struct model *model;
    struct drafter *drafter;
    int32_t tokens[TOKENS];
    bool selects; /* among candidates, as DFlash2 does */
    struct draft_request requests[SEQUENCES];
    struct proposal *watched; /* one for each */
};

/* Sanitized runs, and those for Arm, which are usually emulated, do less but for the full tests. */
static bool brief(void)
{
#if defined(__SANITIZE_ADDRESS__) || defined(__aarch64__)
    return !getenv("TRIT_TEST_FULL");
#else
    return getenv("TRIT_TEST_DEVICE") && !getenv("TRIT_TEST_FULL");
#endif
}

static void score_every_token(struct draft_block *d, const float *logits, float *scores)
{
    for (size_t i = 0; i < VOCABULARY; i++) {
        check(lookup_read(&d->successors, i, &err));
        scores[i] = logits[i] + host_dot(d->successors.row, d->gate, d->file.rank);
    }
}

static void watch(void *user, const struct draft_step *step)
{
    struct rig *r = user;
    struct proposal *p = &r->watched[step->request - r->requests];
    struct step *out = &p->steps[step->index];
    out->confidence = step->confidence;
    memcpy(out->logits, step->logits, sizeof out->logits);
    if (r->selects)
        score_every_token((struct draft_block *)r->drafter, step->logits, p->scores[step->index]);
}

static void open_rig(struct rig *r, const struct pair *p, size_t batch)
{
    read_fixture_tokens(p->target, r->tokens, TOKENS);
    check(checkpoint_open(&r->checkpoint, fixture("%s-%s", p->target, p->file).text, false, &err));
    const struct trit_model_options options = {
        .device = test_device(), .batch = batch, .threads = 1, .isa = getenv("TRIT_TEST_ISA")};
    check(model_load(&r->model, r->checkpoint, &options, &err));
    check(drafter_open(
        &r->drafter, r->model,
        p->drafter
            ? fixture("%s%s-%s.gguf", p->reduced ? "reduced/" : "", p->target, p->drafter).text
            : NULL,
        TRIT_SPEC_AUTO, &err));
    assert_non_null(r->drafter);
    r->selects = p->drafter && !strcmp(p->drafter, "dflash2");
}

static void close_rig(struct rig *r)
{
    r->drafter->free(r->drafter);
    model_free(r->model);
    checkpoint_close(r->checkpoint);
}

/* One sequence's rows of a pass. */
struct feed {
    struct sequence *s;
    const int32_t *tokens;
    size_t count;
    struct page *log;       /* if the rows are tentative */
    bool hidden;            /* from the drafter */
    const float *embedding; /* of the first row, or NULL */
};

static void run_pass(struct rig *r, const struct feed *feeds, size_t n_feeds)
{
    struct input_row inputs[DEFAULT_BATCH];
    struct segment segments[3];
    struct draft_memory memories[COUNT_OF(segments)];
    size_t n_shown = 0;
    struct batch batch = {segments, n_feeds, 0};
    for (size_t i = 0; i < n_feeds; i++) {
        const struct feed *f = &feeds[i];
        check(sequence_reserve(r->model, f->s, f->count, &err));
        segments[i] = sequence_segment(f->s, batch.n_rows, f->count);
        segments[i].log = f->log;
        for (size_t j = 0; j < f->count; j++)
            inputs[batch.n_rows++] = (struct input_row){f->tokens[j], text_place(f->s->length + j),
                                                        j ? NULL : f->embedding};
    }
    check(model_forward(r->model, &(struct pass){batch, inputs, .observer = r->drafter->observer},
                        &err));
    for (size_t i = 0; i < n_feeds; i++) {
        const struct feed *f = &feeds[i];
        if (f->hidden) {
            sequence_draft_restart(r->model, f->s, f->s->length + f->count);
        } else {
            check(sequence_draft_reserve(r->model, f->s, r->drafter, f->count, &err));
            memories[n_shown++] = sequence_draft_memory(f->s, segments[i].row, f->count);
        }
        f->s->length += f->count;
    }
    check(r->drafter->ingest(r->drafter, inputs, memories, n_shown, &err));
}

static void advance(struct rig *r, struct sequence *s, size_t length, bool hidden)
{
    while (s->length < length) {
        const size_t count = min_size(r->model->batch, length - s->length);
        run_pass(r, &(struct feed){s, r->tokens + s->length, count, .hidden = hidden}, 1);
    }
}

/* One proposal for each sequence, from a single call. The caller frees them all at once. */
static struct proposal *propose_many(struct rig *r, struct sequence *s, const size_t *most,
                                     size_t count)
{
    struct drafter *d = r->drafter;
    struct proposal *p = r->watched = calloc(count, sizeof *p);
    int32_t drafts[SEQUENCES][MOST];
    assert_non_null(p);
    for (size_t i = 0; i < count; i++) {
        check(sequence_draft_reserve(r->model, &s[i], d, d->scratch_rows, &err));
        r->requests[i] = (struct draft_request){r->tokens,
                                                s[i].length + 1,
                                                text_place(s[i].length),
                                                sequence_draft_memory(&s[i], 0, d->scratch_rows),
                                                most[i],
                                                .drafts = drafts[i]};
    }
    check(d->propose(d, r->requests, count, &err));
    for (size_t i = 0; i < count; i++)
        for (; p[i].count < r->requests[i].n_drafts; p[i].count++)
            p[i].steps[p[i].count].draft = (float)drafts[i][p[i].count];
    return p;
}

static struct proposal *propose(struct rig *r, struct sequence *s, size_t most)
{
    return propose_many(r, s, &most, 1);
}

static double logit_error(const struct step *got, const struct step *want)
{
    return relative_error(got->logits, want->logits, VOCABULARY);
}

/* The softmax of a step's draft among its candidates, which have the largest of its logits. */
static double share_of_draft(const struct step *step, const float *scores)
{
    double total = 0;
    for (size_t i = 0; i < VOCABULARY; i++) {
        size_t above = 0;
        for (size_t j = 0; j < VOCABULARY; j++)
            above +=
                step->logits[j] > step->logits[i] || (step->logits[j] == step->logits[i] && j < i);
        if (above < CANDIDATES)
            total += exp((double)scores[i] - scores[(size_t)step->draft]);
    }
    return 1 / total;
}

/* The selector's confidence jumps when two logits change places at the edge of the candidates,
 * which the least rounding can cause. So it must be the softmax of its scores among its own
 * candidates, and the softmax of the same scores among the oracle's is what is compared. */
static double comparable_confidence(const struct step *got, const float *scores,
                                    const struct step *want)
{
    assert_true(fabs(got->confidence - share_of_draft(got, scores)) < 1e-5);
    return share_of_draft(want, scores);
}

struct tally {
    size_t agreed, proposed;
    double logits, confidence; /* the worst errors */
};

/* Rounding to integers can change a draft, and the later steps then answer another question. */
static void compare(struct tally *t, const struct proposal *got, const struct step *want,
                    bool selects)
{
    t->proposed += got->count;
    for (size_t i = 0; i < got->count; i++, t->agreed++) {
        const double error = logit_error(&got->steps[i], &want[i]);
        assert_true(isfinite(error) && isfinite(got->steps[i].confidence));
        t->logits = fmax(t->logits, error);
        if (got->steps[i].draft != want[i].draft)
            break;
        const double confidence =
            selects ? comparable_confidence(&got->steps[i], got->scores[i], &want[i])
                    : got->steps[i].confidence;
        t->confidence = fmax(t->confidence, fabs(confidence - want[i].confidence));
    }
}

/* A reduced vocabulary gives minus infinity to the tokens that it lacks, and to no others. Those
 * then take the oracle's logits, which are below those of its candidates. */
static void fill_unlisted(struct proposal *got, const struct step *want, const struct network *n)
{
    assert_true(n->n_tokens < VOCABULARY);
    for (size_t i = 0; i < got->count; i++) {
        size_t unlisted = 0;
        for (size_t j = 0; j < VOCABULARY; j++)
            if (got->steps[i].logits[j] == -INFINITY) {
                got->steps[i].logits[j] = want[i].logits[j];
                unlisted++;
            }
        assert_int_equal(unlisted, VOCABULARY - n->n_tokens);
    }
}

/* Reaching an anchor is most of the work, and on a software rasteriser it is slow. */
static size_t anchors_for(const struct pair *p)
{
    if (brief())
        return 1;
    return p->always || !getenv("TRIT_TEST_DEVICE") ? COUNT_OF(ANCHORS) : p->floats ? 1 : 2;
}

static void check_against_reference(const struct pair *p)
{
    static struct step want[MOST];
    char path[1024];
    struct rig r;
    struct sequence s = {0};
    struct file reference = {0};
    struct tally t = {0};
    open_rig(&r, p, 0);
    drafter_watch(r.drafter, watch, &r);
    const size_t most = r.drafter->max_drafts, bytes = most * sizeof *want;
    snprintf(path, sizeof path, TEST_DATA "/drafters/%s%s%s.drafts", p->target,
             p->drafter ? "-" : "", p->drafter ? p->drafter : "");
    check(file_open(&reference, path, &err));
    assert_int_equal(reference.size, COUNT_OF(ANCHORS) * bytes);
    for (size_t i = 0; i < anchors_for(p); i++) {
        check(file_read_at(&reference, i * bytes, want, bytes, &err));
        advance(&r, &s, ANCHORS[i], false);
        struct proposal *got = propose(&r, &s, most);
        assert_int_equal(got->count, most);
        if (p->reduced)
            fill_unlisted(got, want, (const struct network *)r.drafter);
        compare(&t, got, want, r.selects);
        free(got);
    }
    print_message("%s-%s, %s: logits within %.3f%%, confidence within %.4f, %zu of %zu drafts\n",
                  p->target, p->file, p->drafter ? p->drafter : "mtp", 100 * t.logits, t.confidence,
                  t.agreed, t.proposed);
    const double bound = p->floats ? FLOAT_BOUND : INT8_BOUND;
    assert_true(t.logits < bound && t.confidence < bound);
    assert_true(p->floats ? t.agreed == t.proposed : 2 * t.agreed >= t.proposed);
    file_close(&reference);
    sequence_free(r.model, &s);
    close_rig(&r);
}

static void test_drafters_match_their_oracles(void **state)
{
    (void)state;
    for (const struct pair *p = PAIRS; p < PAIRS + COUNT_OF(PAIRS); p++)
        if (p->always || !brief())
            check_against_reference(p);
}

/* Takes over `got`. */
static void expect_same(struct proposal *got, const struct proposal *want, size_t count)
{
    assert_int_equal(got->count, count);
    assert_true(!memcmp((void *)got->steps, (const void *)want->steps, count * sizeof *got->steps));
    free(got);
}

/* Rounds of 16 rows behind another sequence's, of which 1, 16, 4, 7... are right and are kept. */
static void advance_by_rounds(struct rig *r, struct sequence *s, size_t length)
{
    struct page *log = NULL;
    struct sequence other = {0};
    assert_true(sequence_log_reserve(r->model, &log));
    for (size_t round = 0; s->length < length; round++) {
        const size_t start = s->length;
        const size_t kept =
            min_size(round == 1 ? MAX_TENTATIVE : 1 + round * 3 / 2, length - start);
        int32_t tokens[MAX_TENTATIVE];
        for (size_t i = 0; i < MAX_TENTATIVE; i++)
            tokens[i] = i < kept ? r->tokens[start + i] : (int32_t)(round + i);
        free(propose(r, s, 1));
        const struct feed feeds[] = {{&other, r->tokens + 50, .count = 2, .hidden = round % 2},
                                     {s, tokens, MAX_TENTATIVE, .log = log}};
        run_pass(r, feeds, COUNT_OF(feeds));
        s->length = start;
        assert_true(sequence_commit(r->model, s, log, kept));
    }
    sequence_free(r->model, &other);
    page_drop(&r->model->pool, &log);
}

static void check_same_bits(const struct pair *p)
{
    const size_t length = brief() ? 18 : 70;
    struct rig r;
    struct sequence s = {0};
    open_rig(&r, p, 0);
    drafter_watch(r.drafter, watch, &r);
    const size_t most = r.drafter->max_drafts;
    advance(&r, &s, length, false);
    struct proposal *want = propose(&r, &s, most);
    expect_same(propose(&r, &s, 2), want, 2);
    sequence_free(r.model, &s);

    advance_by_rounds(&r, &s, length);
    expect_same(propose(&r, &s, most), want, most);
    sequence_free(r.model, &s);
    close_rig(&r);

    open_rig(&r, p, 3); /* fewer rows than any block */
    drafter_watch(r.drafter, watch, &r);
    advance(&r, &s, length, false);
    expect_same(propose(&r, &s, most), want, most);
    sequence_free(r.model, &s);
    close_rig(&r);
    free(want);
}

static void test_bits_do_not_depend_on_chunks_neighbours_or_rollbacks(void **state)
{
    (void)state;
    check_same_bits(&(struct pair){"dense-ternary", "PQ2_0.gguf", .drafter = "dspark"});
    check_same_bits(&(struct pair){"mtp", "F16.gguf", .drafter = NULL});
    if (!brief())
        check_same_bits(&(struct pair){"hybrid-1bit", "Q1_0.gguf", .drafter = "dflash2"});
}

/* A batch of 3 rows makes two groups of the five. Without a watcher, doubtful drafts are cut. */
static void check_together(const struct pair *p, size_t batch, bool watching)
{
    struct rig r;
    struct sequence s[SEQUENCES] = {0};
    size_t most[SEQUENCES];
    open_rig(&r, p, batch);
    if (watching)
        drafter_watch(r.drafter, watch, &r);
    for (size_t i = 0; i < SEQUENCES; i++) {
        most[i] = 1 + (3 * i + 1) % min_size(r.drafter->max_drafts, 4);
        advance(&r, &s[i], 1 + i, false);
    }
    struct proposal *together = propose_many(&r, s, most, SEQUENCES);
    for (size_t i = 0; i < SEQUENCES; i++) {
        assert_true(!watching || together[i].count == most[i]);
        expect_same(propose(&r, &s[i], most[i]), &together[i], together[i].count);
        sequence_free(r.model, &s[i]);
    }
    free(together);
    close_rig(&r);
}

static void test_sequences_drafted_together_get_what_they_would_alone(void **state)
{
    (void)state;
    check_together(&(struct pair){"mtp", "F16.gguf", .drafter = NULL}, 3, true);
    check_together(&(struct pair){"dense-1bit", "Q1_0.gguf", .drafter = "dspark"}, 0, false);
    check_together(&(struct pair){"hybrid-1bit", "Q1_0.gguf", .drafter = "dflash2"}, 0, true);
    if (brief())
        return;
    check_together(&(struct pair){"rotated-v1", "PQ2_0.gguf", .drafter = "dspark"}, 3, true);
    check_together(&(struct pair){"dense-ternary", "PQ2_0.gguf", .drafter = "dflash"}, 0, true);
}

static struct proposal *propose_from(struct rig *r, size_t first_shown, size_t length)
{
    struct sequence s = {0};
    advance(r, &s, first_shown, true);
    advance(r, &s, length, false);
    struct proposal *p = propose(r, &s, r->drafter->max_drafts);
    sequence_free(r->model, &s);
    return p;
}

static void check_window(const struct pair *p, size_t window, size_t length)
{
    struct rig r;
    open_rig(&r, p, 0);
    drafter_watch(r.drafter, watch, &r);
    assert_int_equal(r.drafter->window, window);
    struct proposal *want = propose_from(&r, 0, length);
    expect_same(propose_from(&r, length - window, length), want, want->count);
    struct proposal *short_of_it = propose_from(&r, length - window + 2, length);
    assert_true(logit_error(short_of_it->steps, want->steps) > 0);
    free(short_of_it);
    free(want);
    close_rig(&r);
}

static void test_a_prompt_is_needed_only_within_the_window(void **state)
{
    (void)state;
    check_window(&(struct pair){"dense-ternary", "PQ2_0.gguf", .drafter = "dspark"}, 36,
                 brief() ? 38 : TOKENS - 1);
}

/* A shorter fork has the carry of the longer one, which may have moved on. */
static void test_mtp_takes_a_lost_state_as_zeros(void **state)
{
    (void)state;
    struct rig r;
    struct sequence s = {0}, fork = {0};
    open_rig(&r, &(struct pair){"mtp", "F16.gguf", .drafter = NULL}, 0);
    drafter_watch(r.drafter, watch, &r);
    advance(&r, &s, 4, false);
    struct proposal *known = propose(&r, &s, 1);
    advance(&r, &s, 3 + MAX_TENTATIVE, false);
    check(sequence_fork(r.model, &fork, &s, 4, &err));
    expect_same(propose(&r, &fork, 1), known, 1);

    advance(&r, &s, 4 + MAX_TENTATIVE, false);
    check(sequence_fork(r.model, &fork, &s, 4, &err));
    struct proposal *lost = propose(&r, &fork, 1);
    assert_true(logit_error(lost->steps, known->steps) > FLOAT_BOUND);
    page_drop(&r.model->pool, &fork.carry); /* a new one is all zeros */
    fork.carry_start = 0;
    expect_same(propose(&r, &fork, 1), lost, 1);
    free(lost);
    free(known);
    sequence_free(r.model, &fork);
    sequence_free(r.model, &s);
    close_rig(&r);
}

static void test_mtp_reads_the_embedding_of_an_image_row(void **state)
{
    (void)state;
    struct rig r;
    struct sequence s = {0};
    float row[256];
    uint8_t buffer[4096];
    open_rig(&r, &(struct pair){"mtp", "F16.gguf", .drafter = NULL}, 0);
    drafter_watch(r.drafter, watch, &r);
    const struct source *table = &r.checkpoint->plan->weights[ROLE_EMBEDDING].source;
    assert_true(table->width == COUNT_OF(row) && source_buffer_bytes(table, 1) <= sizeof buffer);
    check(source_read_floats(table, (size_t)r.tokens[2], 1, row, buffer, &err));
    struct proposal *want = propose_from(&r, 0, 3);
    advance(&r, &s, 2, false);
    run_pass(&r, &(struct feed){&s, &(int32_t){VOCABULARY - 1}, 1, .embedding = row}, 1);
    expect_same(propose(&r, &s, want->count), want, want->count);
    free(want);
    sequence_free(r.model, &s);
    close_rig(&r);
}

static void test_drafts_end_before_the_first_doubtful_one(void **state)
{
    (void)state;
    const struct pair pair = {"dense-1bit", "Q1_0.gguf", .drafter = "dspark"};
    struct rig r;
    struct sequence s = {0};
    size_t counts[TOKENS], cut = 0, whole = 0;
    open_rig(&r, &pair, 0);
    const size_t most = r.drafter->max_drafts, length = 12;
    for (size_t watching = 0; watching < 2; watching++) {
        for (size_t i = 1; i < length; i++) {
            advance(&r, &s, i, false);
            struct proposal *p = propose(&r, &s, most);
            size_t confident = 0;
            while (confident < p->count && p->steps[confident].confidence >= 0.2f)
                confident++;
            if (watching)
                assert_int_equal(counts[i], confident);
            counts[i] = p->count;
            cut += watching && confident < most;
            whole += watching && confident == most;
            free(p);
        }
        sequence_free(r.model, &s);
        drafter_watch(r.drafter, watch, &r);
    }
    assert_true(cut && whole);
    close_rig(&r);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_drafters_match_their_oracles),
        cmocka_unit_test(test_bits_do_not_depend_on_chunks_neighbours_or_rollbacks),
        cmocka_unit_test(test_sequences_drafted_together_get_what_they_would_alone),
        cmocka_unit_test(test_a_prompt_is_needed_only_within_the_window),
        cmocka_unit_test(test_mtp_takes_a_lost_state_as_zeros),
        cmocka_unit_test(test_mtp_reads_the_embedding_of_an_image_row),
        cmocka_unit_test(test_drafts_end_before_the_first_doubtful_one),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
