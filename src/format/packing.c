#include "format/packing.h"

const struct packing_info *packing_info(enum packing packing)
{
    static const struct packing_info table[PACK_COUNT] = {
        [PACK_F32] = {"F32", 0, 1, 4},
        [PACK_F16] = {"F16", 1, 1, 2},
        [PACK_BF16] = {"BF16", 30, 1, 2},
        [PACK_Q8_0] = {"Q8_0", 8, 32, 34},
        [PACK_Q4_0] = {"Q4_0", 2, 32, 18},
        [PACK_Q4_1] = {"Q4_1", 3, 32, 20},
        [PACK_Q1_0] = {"Q1_0", 41, 128, 18},
        [PACK_Q2_0] = {"Q2_0", 42, 64, 18},
        [PACK_Q2_0_LEGACY] = {"Q2_0_legacy", 42, 128, 34},
        [PACK_PQ2_0] = {"PQ2_0", 142, 128, 34},
        [PACK_PTQ1_0] = {"PTQ1_0", 143, 128, 28},
        [PACK_TQ1_0] = {"TQ1_0", 34, 256, 54},
        [PACK_TQ2_0] = {"TQ2_0", 35, 256, 66},
        [PACK_U32] = {"U32", -1, 1, 4},
        [PACK_OPAQUE] = {"an unsupported type", -1, 1, 0},
    };
    return &table[packing];
}

size_t packing_row_bytes(enum packing packing, size_t width)
{
    const struct packing_info *info = packing_info(packing);
    return width / info->block_values * info->block_bytes;
}
