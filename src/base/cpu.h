/* Which vector instructions this CPU and its operating system offer. */
#ifndef TRIT_BASE_CPU_H
#define TRIT_BASE_CPU_H

enum cpu_feature {
    CPU_AVX2 = 1 << 0,     /* with FMA and F16C */
    CPU_AVX_VNNI = 1 << 1, /* the 256-bit form */
    CPU_AVX512 = 1 << 2,   /* F, BW, DQ, VL and VNNI */
    CPU_NEON = 1 << 3,
    CPU_DOTPROD = 1 << 4,
    CPU_I8MM = 1 << 5,
};

unsigned cpu_features(void);

#endif
