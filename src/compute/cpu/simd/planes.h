/* Reading the nibbles of the plane layouts. */
#ifndef TRIT_COMPUTE_CPU_SIMD_PLANES_H
#define TRIT_COMPUTE_CPU_SIMD_PLANES_H

INLINE size_t plane_count(enum matrix_layout layout)
{
    return layout == LAYOUT_BITS1 ? 1 : 2;
}

/* The step numbers of two quads. Three means gather the spare bits, as they shift them down. */
INLINE vb trit_steps(const uint8_t (*lines)[TILE], size_t pair, size_t lane)
{
    if (pair < 3)
        return vb_load(&lines[pair][lane]);
    vb numbers = {0};
    UNROLL
    for (size_t j = 0; j < 3; j++)
        numbers = vb_mean(numbers, vb_load(&lines[j][lane]) & 0x88);
    return numbers;
}

/* One plane of one quad, for the rows from `lane`, as indices for vb_lookup. */
INLINE vb plane_nibbles(enum matrix_layout layout, const void *slab, size_t plane, size_t quad,
                        size_t lane)
{
    const struct slab_bits1 *bits1 = slab;
    const struct slab_bits2 *bits2 = slab;
    const struct slab_trits *trits = slab;
    if (layout == LAYOUT_BITS1)
        return vb_nibble(vb_load(&bits1->codes[quad / 2][lane]), quad % 2);
    if (layout == LAYOUT_BITS2)
        return vb_nibble(vb_load(&bits2->codes[quad][lane]), plane);
    vb first = vb_nibble(vb_load(&trits->octets[quad / 8].planes[quad % 8 / 2][lane]), quad % 2);
    if (plane == 0)
        return first;
    vb number = vb_nibble(trit_steps(trits->octets[quad / 8].steps, quad % 8 / 2, lane), quad % 2);
    return vb_wrap_index(first + vb_lookup(vb_table(TRIT_STEPS), number));
}

#endif
