/* Sixteen-byte vectors that every CPU has, for load-time work that needs no dispatch. */
#ifndef TRIT_BASE_LANES_H
#define TRIT_BASE_LANES_H

#include <stdint.h>
#include <string.h>

typedef uint8_t u8x16 __attribute__((vector_size(16)));
typedef uint16_t u16x8 __attribute__((vector_size(16)));

/* Picks elements by constant index from the concatenation of two vectors of `type`. */
#ifdef __clang__
#define SHUFFLE(type, a, b, ...) __builtin_shufflevector((type)(a), (type)(b), __VA_ARGS__)
#else
#define SHUFFLE(type, a, b, ...) __builtin_shuffle((type)(a), (type)(b), (type){__VA_ARGS__})
#endif

/* For short loops of constant length, whose arrays should live in registers. */
#ifdef __clang__
#define UNROLL _Pragma("clang loop unroll(full)")
#else
#define UNROLL _Pragma("GCC unroll 32")
#endif

static inline u8x16 u8x16_load(const void *p)
{
    u8x16 v;
    memcpy(&v, p, sizeof v);
    return v;
}

static inline void u8x16_store(void *p, u8x16 v)
{
    memcpy(p, &v, sizeof v);
}

#endif
