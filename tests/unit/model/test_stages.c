/* A model whose layers are split between two back ends. On the CPU, two stages must give the bits
 * of one. With TRIT_TEST_DEVICE, each split must match transformers and keep its own bits. */
#include "support.h"

#include "model/draft/draft.h"
#include "model/sequence.h"

enum { VOCABULARY = 293, PROMPT = 5, DRAFTED = 4, KEPT = 2, TOKENS = PROMPT + KEPT + 1 };

struct subject {
    const char *name, *file, *drafter;
    enum trit_kv_type kv;
};

/* Everything that a run leaves behind. */
struct trace {
    float logits[TOKENS][VOCABULARY], drafted[VOCABULARY];
    struct bytes memory; /* the first KV page and the state, as a cache file holds them */
};

struct rig {
    struct checkpoint *c;
    struct model *m;
    struct drafter *d;
    int32_t tokens[TOKENS + DRAFTED];
};

static bool on_device(void)
{
    return strcmp(test_device(), "cpu") != 0;
}

static void open_rig(struct rig *r, const struct subject *s, size_t split)
{
    *r = (struct rig){0};
    read_fixture_tokens(s->name, r->tokens, COUNT_OF(r->tokens));
    check(checkpoint_open(&r->c, fixture("%s-%s", s->name, s->file).text, true, &err));
    const struct trit_model_options options = {.device = test_device(),
                                               .threads = 2,
                                               .key_type = s->kv,
                                               .value_type = s->kv,
                                               .gpu_layers = r->c->hp.layers - split};
    check(model_load_split(&r->m, r->c, &options, on_device() ? 0 : split, &err));
    if (!r->m)
        abort();
    assert_int_equal(r->m->stages[STAGE_MAIN].first, split);
    if (s->drafter)
        check(drafter_open(&r->d, r->m, fixture("%s-%s.gguf", s->name, s->drafter).text,
                           TRIT_SPEC_AUTO, &err));
}

static void close_rig(struct rig *r)
{
    if (r->d)
        r->d->free(r->d);
    model_free(r->m);
    checkpoint_close(r->c);
}

/* Runs the next `count` tokens. With a log they are tentative, and the length stays. */
static void advance(struct rig *r, struct sequence *s, size_t count, const struct page *log,
                    struct trace *t)
{
    struct input_row inputs[TOKENS];
    struct output outputs[TOKENS];
    for (size_t i = 0, at = s->length; i < count; i++, at++) {
        inputs[i] = (struct input_row){r->tokens[at], text_place(at), NULL};
        outputs[i] = (struct output){.row = i, .logits = at < TOKENS ? t->logits[at] : NULL};
    }
    check(sequence_reserve(r->m, s, count, &err));
    struct segment segment = sequence_segment(s, 0, count);
    segment.log = log;
    const struct pass pass = {
        {&segment, 1, count}, inputs, outputs, count, .observer = r->d ? r->d->observer : NULL};
    check(model_forward(r->m, &pass, &err));
    if (!r->d)
        return;
    check(sequence_draft_reserve(r->m, s, r->d, count, &err));
    const struct draft_memory memory = sequence_draft_memory(s, 0, count);
    check(r->d->ingest(r->d, inputs, &memory, 1, &err));
}

static void keep_draft(void *user, const struct draft_step *step)
{
    struct trace *t = user;
    memcpy(t->drafted, step->logits, sizeof t->drafted);
}

static void draft(struct rig *r, struct sequence *s, struct trace *t)
{
    drafter_watch(r->d, keep_draft, t);
    check(sequence_draft_reserve(r->m, s, r->d, r->d->scratch_rows, &err));
    struct draft_request request = {r->tokens,
                                    s->length + 1,
                                    text_place(s->length),
                                    sequence_draft_memory(s, 0, r->d->scratch_rows),
                                    1,
                                    .drafts = &(int32_t){0}};
    check(r->d->propose(r->d, &request, 1, &err));
}

/* Moves a page through the host in uneven pieces, some of which span both stages. */
static void copy_by_host(struct model *m, struct page *to, const struct page *from,
                         struct bytes *out)
{
    char piece[5000];
    for (size_t at = 0, n; from && at < page_size_total(from->size); at += n) {
        n = min_size(sizeof piece, page_size_total(from->size) - at);
        page_read(&m->pool, from, at, piece, n);
        page_write(&m->pool, to, at, piece, n);
        bytes_append(out, piece, n);
    }
}

/* A prompt is saved and restored, and a fork of that checks drafts, keeps some and goes on. */
static void run_eventfully(struct rig *r, struct trace *t)
{
    struct model *m = r->m;
    struct sequence prompt = {0}, restored = {0}, s = {0};
    struct page *log = NULL;
    advance(r, &prompt, PROMPT, NULL, t);
    prompt.length = PROMPT;
    if (r->d)
        draft(r, &prompt, t);
    check(sequence_reserve(m, &restored, PROMPT, &err));
    copy_by_host(m, restored.kv.pages[0], prompt.kv.pages[0], &t->memory);
    copy_by_host(m, restored.state, prompt.state, &t->memory);
    restored.length = restored.draft_start = PROMPT;

    check(sequence_fork(m, &s, &restored, PROMPT, &err));
    assert_true(sequence_log_reserve(m, &log));
    advance(r, &s, DRAFTED, log, t);
    assert_true(sequence_commit(m, &s, log, KEPT));
    advance(r, &s, 1, NULL, t);
    page_drop(&m->pool, &log);
    sequence_free(m, &s);
    sequence_free(m, &restored);
    sequence_free(m, &prompt);
}

static void expect_reference(const struct subject *s, const struct trace *t)
{
    static float want[TOKENS][VOCABULARY];
    char path[1024];
    struct file reference = {0};
    snprintf(path, sizeof path, TEST_DATA "/fixtures/%s.logits", s->name);
    check(file_open(&reference, path, &err));
    check(file_read_at(&reference, 0, want, sizeof want, &err));
    file_close(&reference);
    assert_true(relative_error(t->logits[0], want[0], sizeof want / sizeof(float)) < INT8_BOUND);
}

static void expect_plain_run(struct rig *r, const struct trace *t)
{
    struct trace plain = {0};
    struct sequence s = {0};
    advance(r, &s, TOKENS, NULL, &plain);
    sequence_free(r->m, &s);
    assert_memory_equal(plain.logits, t->logits, sizeof plain.logits);
}

static void expect_announcement(const struct model *m, size_t split)
{
    char words[400];
    const size_t layers = m->checkpoint->hp.layers;
    snprintf(words, sizeof words, "%zu of %zu layers on %s", layers - split, layers,
             m->backend->device);
    assert_true(m->notice && !strncmp(m->notice, words, strlen(words)));
}

static void check_splits(const struct subject *s)
{
    struct trace whole = {0};
    for (size_t split = on_device(), layers = 2; split < layers; split++) {
        struct rig r;
        struct trace t = {0};
        open_rig(&r, s, split);
        layers = r.c->hp.layers;
        run_eventfully(&r, split ? &t : &whole);
        if (on_device()) {
            expect_announcement(r.m, split);
            expect_reference(s, &t);
            expect_plain_run(&r, &t);
        } else if (split) {
            assert_memory_equal(&t, &whole, offsetof(struct trace, memory));
            assert_int_equal(t.memory.size, r.m->page_bytes + r.m->state_bytes);
            assert_memory_equal(t.memory.data, whole.memory.data, t.memory.size);
        } else {
            expect_reference(s, &whole);
            expect_plain_run(&r, &whole);
        }
        bytes_free(&t.memory);
        close_rig(&r);
    }
    bytes_free(&whole.memory);
}

static void test_every_split_of_a_hybrid(void **state)
{
    (void)state;
    check_splits(&(struct subject){"hybrid-1bit", "Q1_0.gguf", "dspark", TRIT_KV_F16});
}

static void test_every_split_of_a_rotated_model(void **state)
{
    (void)state;
    check_splits(&(struct subject){"rotated-v2", "PQ2_0.gguf", "dflash2", TRIT_KV_F16});
}

static void test_every_split_of_a_dense_model(void **state)
{
    (void)state;
    check_splits(&(struct subject){"dense-ternary", "PQ2_0.gguf", NULL, TRIT_KV_Q8_0});
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_every_split_of_a_hybrid),
        cmocka_unit_test(test_every_split_of_a_rotated_model),
        cmocka_unit_test(test_every_split_of_a_dense_model),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
