#include "unit.h"

#include <ctype.h>
#include <string.h>

#include "hub/catalog.h"
#include "hub/choose.h"

static void every_entry_is_pinned_and_can_be_found(void **state)
{
    (void)state;
    size_t count = 0;
    for (const struct catalog_model *m; (m = catalog_at(count)); count++) {
        assert_ptr_equal(catalog_by_name(m->name), m);
        assert_ptr_equal(catalog_by_repo(m->mlx_repo), m);
        assert_non_null(m->thinks ? m->presets.thinking : m->presets.non_thinking);
        assert_true(strlen(m->name) < 48); /* edit_distance() relies on both */
        for (const char *c = m->name; *c; c++)
            assert_false(isupper((unsigned char)*c));
        for (const struct catalog_file *f = m->files; f < m->files + m->n_files; f++) {
            assert_true(is_digest(f->sha256) && strlen(f->sha256) == SHA256_DIGITS);
            assert_true(is_commit(f->revision) || !strcmp(f->revision, "main"));
            assert_ptr_equal(catalog_file(m, f->packing), f);
            assert_ptr_equal(catalog_by_repo(f->repo), m);
            assert_ptr_equal(catalog_by_path(f->name), m);
        }
        for (size_t i = 0; i < m->n_sidecars; i++) {
            const struct catalog_file *f = &m->sidecars[i];
            assert_true(is_digest(f->sha256) && strlen(f->sha256) == SHA256_DIGITS);
            assert_ptr_equal(catalog_file(m, f->packing), f);
            assert_ptr_equal(catalog_sidecar_by_path(f->name), f);
            assert_non_null(strstr(f->packing, choose_sidecar_kind(f->name)));
        }
    }
    assert_int_equal(count, 13);
}

static void a_file_may_override_its_models_repository(void **state)
{
    (void)state;
    const struct catalog_model *m = catalog_by_name("Bonsai2-27B");
    assert_string_equal(catalog_file(m, NULL)->packing, "PQ2_0");
    assert_true(catalog_file(m, NULL)->size == 7206168928);
    assert_string_equal(catalog_file(m, "q2_0")->repo, "prism-ml/Ternary-Bonsai-2-27B-gguf-dev");
    assert_string_equal(catalog_file(m, "ptq1_0")->repo, "prism-ml/Ternary-Bonsai-2-27B-gguf");
    assert_null(catalog_file(m, "Q1_0"));
}

static void sampling_profiles_are_the_publishers(void **state)
{
    (void)state;
    const struct catalog_model *m = catalog_by_name("bonsai2-2b");
    assert_true(m->thinks);
    assert_true(m->presets.thinking->top_p.value == 0.95 &&
                m->presets.thinking->presence_penalty.value == 1.0);
    assert_true(m->presets.non_thinking->temperature.value == 0.7 &&
                m->presets.non_thinking->repeat_last_n.value == 64);
    m = catalog_by_name("bonsai-1.7b");
    assert_false(m->thinks);
    assert_null(m->presets.thinking);
    assert_true(m->presets.non_thinking->top_k.value == 20 &&
                m->presets.non_thinking->repeat_last_n.given == false);
}

static void paths_match_whole_names(void **state)
{
    (void)state;
    const struct catalog_model *m = catalog_by_name("ternary-bonsai-4b");
    assert_ptr_equal(catalog_by_path("models/ternary-bonsai-4b-pq2_0.GGUF"), m);
    assert_ptr_equal(catalog_by_path("/m/Ternary-Bonsai-4B-mlx-2bit/"), m);
    assert_ptr_equal(catalog_by_path("models--prism-ml--Ternary-Bonsai-4B-gguf/snapshots/1/x"), m);
    assert_null(catalog_by_path("My-Bonsai-4B-Q1_0.gguf"));
    assert_null(catalog_by_path("Bonsai-4B-gguf/other.gguf"));
    assert_null(catalog_by_path(""));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(every_entry_is_pinned_and_can_be_found),
        cmocka_unit_test(a_file_may_override_its_models_repository),
        cmocka_unit_test(sampling_profiles_are_the_publishers),
        cmocka_unit_test(paths_match_whole_names),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
