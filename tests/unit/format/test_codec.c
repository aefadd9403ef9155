/* Worked blocks from the formats' definitions: scale 0.5, and code j is (j * j / 7) mod 3. A round
 * trip could not reveal a wrong order. */
#include "unit.h"

#include <math.h>
#include <stdlib.h>

#include "base/half.h"
#include "format/codec.h"
#include "format/source.h"

#define Q2_BLOCK "00384062a892180089a14a620024862a8901"

static void from_hex(uint8_t *out, const char *hex)
{
    for (; *hex; hex += 2)
        *out++ = (uint8_t)strtoul((char[]){hex[0], hex[1], 0}, NULL, 16);
}

static void check_values(const uint8_t *plain, enum packing packing, size_t count)
{
    float values[256];
    codec_to_floats(values, plain, packing, count);
    for (size_t j = 0; j < count; j++) {
        int code = (int)(j * j / 7 % 3);
        int weight = packing == PACK_Q1_0 ? (code ? 1 : -1) : code - 1;
        assert_true(values[j] == 0.5f * (float)weight);
    }
}

static void test_worked_blocks(void **state)
{
    (void)state;
    static const struct {
        enum packing packing;
        const char *hex;
    } blocks[] = {
        {PACK_Q1_0, "0038d8de06dbdb607b1b6c6f83ed6db0bd0d"},
        {PACK_Q2_0, Q2_BLOCK},
        {PACK_PQ2_0, Q2_BLOCK "9018aa24064062a892180089a14a6200"},
        {PACK_PTQ1_0, "1a501e68c409c65f22ecadeccb0ba4e4f856453206554396e41d0038"},
        {PACK_TQ1_0, "403a0f8ce61bf17416c0c0beaf2fa2b451d15c4040403a0f8ce61bf17416c0c0"
                     "0ba4e44eef59364c1a501e68c409c65fbed1e4ae0038"},
        {PACK_TQ2_0, "880850a50aa05a0520222222429429826816818888880850a50aa05a05202222"
                     "50a50aa05a0520222222429429826816818888880850a50aa05a0520222222420038"},
    };
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        uint8_t block[128], plain[128];
        enum packing from = blocks[i].packing;
        size_t count = packing_info(from)->block_values;
        enum packing to = plain_packing(from, count);
        from_hex(block, blocks[i].hex);
        if (to == PACK_Q4_0)
            codec_q2_to_q4(plain, block, count);
        else if (to != from)
            assert_true(codec_to_pq2(plain, block, from, count));
        check_values(to == from ? block : plain, to, count);
    }
}

static void test_q2_blocks_join_only_without_loss(void **state)
{
    (void)state;
    static const struct {
        const char *hex;
        size_t zeros_from;
    } joinable[] = {
        {Q2_BLOCK "003c55555555555555555555555555555555", 64},
        {"0000aaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa" Q2_BLOCK, 0},
    };
    uint8_t pair[36], plain[34];
    float values[128];
    for (size_t i = 0; i < COUNT_OF(joinable); i++) {
        from_hex(pair, joinable[i].hex);
        assert_true(codec_to_pq2(plain, pair, PACK_Q2_0, 128));
        codec_to_floats(values, plain, PACK_PQ2_0, 128);
        for (size_t j = 0; j < 64; j++) {
            assert_true(values[joinable[i].zeros_from + j] == 0);
            int code = (int)(j * j / 7 % 3);
            assert_true(values[64 - joinable[i].zeros_from + j] == 0.5f * (float)(code - 1));
        }
    }
    from_hex(pair, Q2_BLOCK "003caaaaaaaaaaaaaaaaaaaaaaaaaaaaaaaa");
    assert_false(codec_to_pq2(plain, pair, PACK_Q2_0, 128));
}

static void test_mlx_bias_must_centre_the_levels(void **state)
{
    (void)state;
    static const struct {
        half scale, bias;
        bool sound;
    } cases[] = {{0x3c00, 0xb800, true},
                 {0x0003, 0x8001, true},
                 {0x3c00, 0xb801, false},
                 {0x3c00, 0, false}};
    uint8_t words[16] = {0}, plain[18];
    for (size_t i = 0; i < COUNT_OF(cases); i++)
        assert_int_equal(cases[i].sound,
                         codec_from_mlx(plain, PACK_Q1_0, words, (const uint8_t *)&cases[i].scale,
                                        (const uint8_t *)&cases[i].bias, PACK_F16, 128));
}

static void test_q8_is_within_half_a_step(void **state)
{
    (void)state;
    for (int exponent = -30; exponent < 12; exponent++) { /* through subnormal scales */
        float x[32], y[32];
        uint8_t block[34];
        for (size_t j = 0; j < 32; j++)
            x[j] = ldexpf(sinf((float)j + (float)exponent), exponent);
        codec_to_q8(block, (const uint8_t *)x, PACK_F32, 32);
        codec_to_floats(y, block, PACK_Q8_0, 32);
        for (size_t j = 0; j < 32; j++)
            assert_true(fabsf(x[j] - y[j]) <= 0.501f * (ldexpf(1, exponent) / 127 + 0x1p-24f));
    }
}

static void test_every_half_converts(void **state)
{
    (void)state;
    for (unsigned h = 0; h < 0x7c00; h++) {
        double exact = h < 1024 ? ldexp(h, -24) : ldexp(1024 + h % 1024, (int)(h / 1024) - 25);
        assert_true(half_to_float((half)h) == exact && half_to_float((half)(h | 0x8000)) == -exact);
        float tie = (float)(exact + ldexp(1, (int)max_size(h / 1024, 1) - 26));
        assert_int_equal(half_from_float((float)-exact), h | 0x8000);
        assert_int_equal(half_from_float(nextafterf(tie, 0)), h);
        assert_int_equal(half_from_float(tie), h + h % 2);
        assert_int_equal(half_from_float(nextafterf(tie, INFINITY)), h + 1);
    }
    assert_true(isnan(half_to_float(half_from_float(NAN))) && isinf(half_to_float(0x7c00)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(test_worked_blocks),
        cmocka_unit_test(test_q2_blocks_join_only_without_loss),
        cmocka_unit_test(test_mlx_bias_must_centre_the_levels),
        cmocka_unit_test(test_q8_is_within_half_a_step),
        cmocka_unit_test(test_every_half_converts),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
