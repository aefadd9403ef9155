/* How one KV head's keys and values lie in a page.
 *
 * The keys come first, then the values. Each is KV_PAGE x dim elements, followed, if they are
 * quantised, by their F16 scales: [dim / KV_BLOCK][KV_PAGE]. The elements are cut into strips that
 * are STRIP wide, across the sum that they take part in: a row of a strip of keys is one channel at
 * STRIP positions, and a row of a strip of values is STRIP channels at one position. Channels left
 * over, which only F16 allows, make narrow strips.
 *
 * Codes are signed. In Q4_0 byte i of a row holds column i below column i + STRIP / 2.
 */
#ifndef TRIT_COMPUTE_CPU_KV_PAGE_H
#define TRIT_COMPUTE_CPU_KV_PAGE_H

#include "base/half.h"
#include "compute/backend.h"

enum {
    KV_BLOCK = 32, /* channels that share a scale */
    STRIP = KV_BLOCK,
    NARROW_STRIP = 8,
};

/* The bytes that `n` elements take. */
static inline size_t kv_bytes(enum trit_kv_type type, size_t n)
{
    return type == TRIT_KV_F16 ? 2 * n : type == TRIT_KV_Q8_0 ? n : n / 2;
}

/* Where the scales of a channel's block begin, in bytes. */
static inline size_t kv_scales_offset(enum trit_kv_type type, size_t dim, size_t channel)
{
    return kv_bytes(type, KV_PAGE * dim) + channel / KV_BLOCK * KV_PAGE * sizeof(half);
}

static inline size_t key_element(size_t dim, size_t position, size_t channel)
{
    return (position / STRIP * dim + channel) * STRIP + position % STRIP;
}

static inline size_t value_strip_width(size_t dim, size_t channel)
{
    return channel < dim / STRIP * STRIP ? STRIP : NARROW_STRIP;
}

static inline size_t value_element(size_t dim, size_t position, size_t channel)
{
    const size_t width = value_strip_width(dim, channel), column = channel & (width - 1);
    return (channel - column) * KV_PAGE + position * width + column;
}

static inline size_t nibble_byte(size_t element)
{
    return element / STRIP * (STRIP / 2) + element % (STRIP / 2);
}

static inline unsigned nibble_shift(size_t element)
{
    return element % STRIP < STRIP / 2 ? 0 : 4;
}

struct kernels;

/* Each writes the `dim` channels of one position. Values too large for the type saturate. In Q4_0
 * the keys of one strip share bytes, so only one thread at a time may store to it. */
void kv_store_key(const struct kernels *k, enum trit_kv_type type, uint8_t *keys, size_t position,
                  const float *x, size_t dim);
void kv_store_value(const struct kernels *k, enum trit_kv_type type, uint8_t *values,
                    size_t position, const float *x, size_t dim);

#endif
