#include "format/packing.h"

const struct packing_info *packing_info(enum packing packing)
{
    static const struct packing_info table[PACK_COUNT] = {
        [PACK_F32] = {"F32", 1, 4, .gguf_id = 0},
        [PACK_F16] = {"F16", 1, 2, .gguf_id = 1},
        [PACK_BF16] = {"BF16", 1, 2, .gguf_id = 30},
        [PACK_Q8_0] = {"Q8_0", 32, 34, .gguf_id = 8},
        [PACK_Q4_0] = {"Q4_0", 32, 18, .gguf_id = 2},
        [PACK_Q4_1] = {"Q4_1", 32, 20, .gguf_id = 3, .has_offset = true},
        [PACK_Q5_0] = {"Q5_0", 32, 22, .gguf_id = 6},
        [PACK_Q5_1] = {"Q5_1", 32, 24, .gguf_id = 7, .has_offset = true},
        [PACK_Q2_K] = {"Q2_K", 256, 84, .gguf_id = 10, .scale_at = 80, .has_offset = true},
        [PACK_Q3_K] = {"Q3_K", 256, 110, .gguf_id = 11, .scale_at = 108},
        [PACK_Q4_K] = {"Q4_K", 256, 144, .gguf_id = 12, .has_offset = true},
        [PACK_Q5_K] = {"Q5_K", 256, 176, .gguf_id = 13, .has_offset = true},
        [PACK_Q6_K] = {"Q6_K", 256, 210, .gguf_id = 14, .scale_at = 208},
        [PACK_Q1_0] = {"Q1_0", 128, 18, .gguf_id = 41},
        [PACK_Q2_0] = {"Q2_0", 64, 18, .gguf_id = 42},
        [PACK_Q2_0_LEGACY] = {"Q2_0_legacy", 128, 34, .gguf_id = 42},
        [PACK_PQ2_0] = {"PQ2_0", 128, 34, .gguf_id = 142},
        [PACK_PTQ1_0] = {"PTQ1_0", 128, 28, .gguf_id = 143, .scale_at = 26},
        [PACK_TQ1_0] = {"TQ1_0", 256, 54, .gguf_id = 34, .scale_at = 52},
        [PACK_TQ2_0] = {"TQ2_0", 256, 66, .gguf_id = 35, .scale_at = 64},
        [PACK_U32] = {"U32", 1, 4, .gguf_id = -1},
        [PACK_I64] = {"I64", 1, 8, .gguf_id = 27},
        [PACK_OPAQUE] = {"an unsupported type", 1, 0, .gguf_id = -1},
    };
    return &table[packing];
}

size_t packing_row_bytes(enum packing packing, size_t width)
{
    const struct packing_info *info = packing_info(packing);
    return width / info->block_values * info->block_bytes;
}
