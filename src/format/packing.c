#include "format/packing.h"

const struct packing_info *packing_info(enum packing packing)
{
    static const struct packing_info table[PACK_COUNT] = {
        [PACK_F32] = {"F32", 0, 1, .block_bytes = 4},
        [PACK_F16] = {"F16", 1, 1, .block_bytes = 2},
        [PACK_BF16] = {"BF16", 30, 1, .block_bytes = 2},
        [PACK_Q8_0] = {"Q8_0", 8, 32, .block_bytes = 34},
        [PACK_Q4_0] = {"Q4_0", 2, 32, .block_bytes = 18},
        [PACK_Q4_1] = {"Q4_1", 3, 32, 20, .has_offset = true},
        [PACK_Q5_0] = {"Q5_0", 6, 32, .block_bytes = 22},
        [PACK_Q5_1] = {"Q5_1", 7, 32, 24, .has_offset = true},
        [PACK_Q2_K] = {"Q2_K", 10, 256, 84, .scale_at = 80, .has_offset = true},
        [PACK_Q3_K] = {"Q3_K", 11, 256, 110, .scale_at = 108},
        [PACK_Q4_K] = {"Q4_K", 12, 256, 144, .has_offset = true},
        [PACK_Q5_K] = {"Q5_K", 13, 256, 176, .has_offset = true},
        [PACK_Q6_K] = {"Q6_K", 14, 256, 210, .scale_at = 208},
        [PACK_Q1_0] = {"Q1_0", 41, 128, .block_bytes = 18},
        [PACK_Q2_0] = {"Q2_0", 42, 64, .block_bytes = 18},
        [PACK_Q2_0_LEGACY] = {"Q2_0_legacy", 42, 128, .block_bytes = 34},
        [PACK_PQ2_0] = {"PQ2_0", 142, 128, .block_bytes = 34},
        [PACK_PTQ1_0] = {"PTQ1_0", 143, 128, 28, .scale_at = 26},
        [PACK_TQ1_0] = {"TQ1_0", 34, 256, 54, .scale_at = 52},
        [PACK_TQ2_0] = {"TQ2_0", 35, 256, 66, .scale_at = 64},
        [PACK_U32] = {"U32", -1, 1, .block_bytes = 4},
        [PACK_I64] = {"I64", 27, 1, .block_bytes = 8},
        [PACK_OPAQUE] = {"an unsupported type", -1, 1, .block_bytes = 0},
    };
    return &table[packing];
}

size_t packing_row_bytes(enum packing packing, size_t width)
{
    const struct packing_info *info = packing_info(packing);
    return width / info->block_values * info->block_bytes;
}
