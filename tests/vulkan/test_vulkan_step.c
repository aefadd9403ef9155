/* What one step of a model costs on a GPU, in dispatches and submissions. */
#include "lavapipe.h"

#include <stdio.h>

#include "model/sequence.h"

enum { ROWS = 3 };

/* Counting needs no result, and lavapipe would take long over a model of 64 layers. */
static VKAPI_ATTR void VKAPI_CALL skip_dispatch(VkCommandBuffer commands, uint32_t x, uint32_t y,
                                                uint32_t z)
{
    (void)commands, (void)x, (void)y, (void)z;
}

static struct vulkan_facts cost_of_step(struct model *m, struct sequence *s)
{
    const size_t vocabulary = m->checkpoint->hp.vocabulary;
    float *logits = malloc(ROWS * vocabulary * sizeof *logits);
    struct input_row inputs[ROWS];
    struct output outputs[ROWS];
    assert_non_null(logits);
    for (size_t i = 0; i < ROWS; i++) {
        inputs[i] = (struct input_row){(int32_t)i, text_place(s->length + i), NULL};
        outputs[i] = (struct output){i, logits + i * vocabulary};
    }
    const struct vulkan_facts before = *vulkan_facts(m->backend);
    check(sequence_reserve(m, s, ROWS, &err));
    const struct segment segment = sequence_segment(s, 0, ROWS);
    check(model_forward(m, &(struct pass){{&segment, 1, ROWS}, inputs, outputs, ROWS, NULL}, &err));
    free(logits);
    const struct vulkan_facts *after = vulkan_facts(m->backend);
    return (struct vulkan_facts){.dispatches = after->dispatches - before.dispatches,
                                 .submissions = after->submissions - before.submissions};
}

/* The model is built like the ternary 27B. TRIT_TEST_MODEL names another to count. */
static void test_a_step_is_one_submission_of_few_dispatches(void **state)
{
    (void)state;
    const char *folder = getenv("TRIT_FIXTURES"), *other = getenv("TRIT_TEST_MODEL");
    char path[1024];
    snprintf(path, sizeof path, "%s/rotated-v1-PTQ1_0.gguf", folder ? folder : "TRIT_FIXTURES");
    struct checkpoint *c = NULL;
    struct model *m = NULL;
    check(checkpoint_open(&c, other ? other : path, true, &err));
    check(model_load(&m, c, &(struct trit_model_options){.device = "vulkan"}, &err));
    if (!c || !m)
        abort();
    gpu_of(m->backend)->vk.CmdDispatch = skip_dispatch;

    struct sequence s = {0};
    const size_t attentions = hparams_attention_layers(&c->hp);
    for (size_t spans = 1; spans <= 2; spans++) {
        const struct vulkan_facts cost = cost_of_step(m, &s);
        print_message("%zu layers at position %zu: %zu dispatches\n", c->hp.layers, s.length,
                      (size_t)cost.dispatches);
        assert_int_equal(cost.submissions, 1);
        assert_in_range(cost.dispatches, 1, 9 * c->hp.layers + spans * attentions + 3);
        check(sequence_reserve(m, &s, SPAN, &err)); /* whose pages of zeros will do */
        s.length += SPAN;
    }
    sequence_free(m, &s);
    model_free(m);
    checkpoint_close(c);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_a_step_is_one_submission_of_few_dispatches),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
