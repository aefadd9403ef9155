/* Which vector instructions this CPU and its operating system offer. */
#include "base/os/os.h"

#if defined(__x86_64__)

#include <cpuid.h>

enum { SAVES_YMM = 0x06, SAVES_ZMM = 0xe6, BIT_AVX_VNNI = 1 << 4 };

struct leaf {
    unsigned a, b, c, d;
};

/* A leaf that the CPU lacks is all zeros. */
static struct leaf cpuid(unsigned number, unsigned part)
{
    struct leaf l = {0};
    __get_cpuid_count(number, part, &l.a, &l.b, &l.c, &l.d);
    return l;
}

static bool has_all(unsigned bits, unsigned wanted)
{
    return (bits & wanted) == wanted;
}

/* Tells which registers the system saves when it switches threads. */
static unsigned saved_registers(void)
{
    unsigned low, high;
    __asm__ volatile("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
    return low;
}

unsigned cpu_features(void)
{
    const struct leaf basic = cpuid(1, 0), extended = cpuid(7, 0);
    if (!has_all(basic.c, bit_OSXSAVE | bit_AVX | bit_FMA | bit_F16C) ||
        !has_all(extended.b, bit_AVX2) || !has_all(saved_registers(), SAVES_YMM))
        return 0;
    unsigned features = CPU_AVX2;
    if (extended.a >= 1 && has_all(cpuid(7, 1).a, BIT_AVX_VNNI))
        features |= CPU_AVX_VNNI;
    if (has_all(extended.b, bit_AVX512F | bit_AVX512BW | bit_AVX512DQ | bit_AVX512VL) &&
        has_all(extended.c, bit_AVX512VNNI) && has_all(saved_registers(), SAVES_ZMM))
        features |= CPU_AVX512;
    return features;
}

#elif defined(__aarch64__) && defined(__APPLE__)

#include <sys/sysctl.h>

static bool has(const char *name)
{
    int value = 0;
    size_t size = sizeof value;
    return !sysctlbyname(name, &value, &size, NULL, 0) && value;
}

unsigned cpu_features(void)
{
    return CPU_NEON | (has("hw.optional.arm.FEAT_DotProd") ? CPU_DOTPROD : 0) |
           (has("hw.optional.arm.FEAT_I8MM") ? CPU_I8MM : 0);
}

#elif defined(__aarch64__)

#include <asm/hwcap.h>
#include <sys/auxv.h>

unsigned cpu_features(void)
{
    return CPU_NEON | (getauxval(AT_HWCAP) & HWCAP_ASIMDDP ? CPU_DOTPROD : 0) |
           (getauxval(AT_HWCAP2) & HWCAP2_I8MM ? CPU_I8MM : 0);
}

#else

unsigned cpu_features(void)
{
    return 0;
}

#endif
