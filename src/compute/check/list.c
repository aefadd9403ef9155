/* The checks that reach every kernel. Their sizes leave a part of each tile, slab and span. */
#include "compute/check/check.h"

#define PRODUCT(name, ...)                                  \
    {                                                       \
        name, CHECK_PRODUCT, 19, .product = { __VA_ARGS__ } \
    }
#define ATTENTION(name, rows, ...)                                \
    {                                                             \
        name, CHECK_ATTENTION, rows, .attention = { __VA_ARGS__ } \
    }
#define DELTA(name, rows, ...)                            \
    {                                                     \
        name, CHECK_DELTA, rows, .delta = { __VA_ARGS__ } \
    }

/* clang-format off */
static const struct check CHECKS[] = {
    PRODUCT("Q1_0 and Q8_0 products", PACK_Q1_0, PACK_Q8_0, 1152, 70, .activation = ACTIVATION_GELU_TANH),
    PRODUCT("PQ2_0 and Q4_0 products", PACK_PQ2_0, PACK_Q4_0, 1152, 70, .activation = ACTIVATION_GELU_ERF),
    PRODUCT("PTQ1_0 and BF16 products", PACK_PTQ1_0, PACK_BF16, 1152, 70, .normed = false),
    PRODUCT("Q4_1 and F16 products", PACK_Q4_1, PACK_F16, 416, 33, .normed = false),
    PRODUCT("Q4_K and Q6_K products", PACK_Q4_K, PACK_Q6_K, 1280, 70, .normed = false),
    PRODUCT("Q2_K and Q5_0 products", PACK_Q2_K, PACK_Q5_0, 768, 33, .normed = false),
    PRODUCT("Q3_K and F16 products", PACK_Q3_K, PACK_F16, 256, 33, .normed = false),
    PRODUCT("rotated Q5_K products", PACK_Q5_K, PACK_Q5_1, 1024, 33, .normed = true, .rotation = 512),
    PRODUCT("rotated PTQ1_0 products", PACK_PTQ1_0, PACK_BF16, 1536, 33, .normed = true, .rotation = 512),
    PRODUCT("rotated F32 products", PACK_F32, PACK_F32, 2048, 9, .normed = true, .rotation = 2048),
    PRODUCT("F32 products of an odd width", PACK_F32, PACK_F32, 300, 33, .normed = true),
    {"tiled 1-bit products", CHECK_PRODUCT, 131, .product = {PACK_Q1_0, PACK_Q1_0, 1152, 33, .normed = false}},
    {"tiled ternary products", CHECK_PRODUCT, 131, .product = {PACK_PQ2_0, PACK_PTQ1_0, 384, 33, .normed = false}},
    {"tiled K-quant products", CHECK_PRODUCT, 131, .product = {PACK_Q4_K, PACK_Q6_K, 256, 33, .normed = false}},
    {.name = "norms, rotation and row mixing", .kind = CHECK_ROWS, .rows = 5},
    ATTENTION("attention over F16", 9, 6, 2, 128, .past = 251, .qwen = true),
    ATTENTION("attention over Q4_0", 5, 6, 1, 256, {TRIT_KV_Q4_0, TRIT_KV_Q4_0}, .past = 254, .qwen = true, .centred = true),
    ATTENTION("attention in a window", 9, 2, 1, 96, {TRIT_KV_Q8_0, TRIT_KV_Q4_0}, .past = 550, .start = 400, .window = 43),
    ATTENTION("attention over Q8_0 values", 2, 2, 2, 512, {TRIT_KV_F16, TRIT_KV_Q8_0}, .past = 90, .start = 70),
    ATTENTION("attention among patches", 11, 2, 2, 72, .past = 250, .open = true),
    ATTENTION("attention and its product", 3, 12, 2, 128, .past = 254, .start = 230, .qwen = true, .projected = true, .packing = PACK_PTQ1_0, .rotation = 512),
    /* On a large card only these reach the kernels for whole prompts and for long contexts. */
    ATTENTION("attention for many queries", 90, 96, 1, 32, .past = 230, .start = 200),
    ATTENTION("attention over many spans", 2, 10, 1, 512, .past = 8200),
    DELTA("the delta rule", 11, 2, 6, 128, .grouped = true),
    DELTA("the delta rule and its product", 5, 1, 2, 128, .grouped = false, .projected = true),
    DELTA("the delta rule on odd heads", 3, 1, 2, 96, .grouped = false),
};
/* clang-format on */

const struct check *check_list(size_t *count)
{
    *count = COUNT_OF(CHECKS);
    return CHECKS;
}
