/* Which vector instructions this CPU and its operating system offer. */
#include "base/os/os.h"

#if defined(__x86_64__)

#include <cpuid.h>

/* The compiler's test also asks whether the system saves the registers, but not every compiler
 * knows F16C and AVX-VNNI by name. */
unsigned cpu_features(void)
{
    unsigned a = 0, b = 0, c = 0, d = 0;
    bool f16c = __get_cpuid(1, &a, &b, &c, &d) && c & bit_F16C;
    if (!f16c || !__builtin_cpu_supports("avx2") || !__builtin_cpu_supports("fma"))
        return 0;
    unsigned features = CPU_AVX2;
    if (__get_cpuid_count(7, 1, &a, &b, &c, &d) && a & 1U << 4)
        features |= CPU_AVX_VNNI;
    if (__builtin_cpu_supports("avx512f") && __builtin_cpu_supports("avx512bw") &&
        __builtin_cpu_supports("avx512dq") && __builtin_cpu_supports("avx512vl") &&
        __builtin_cpu_supports("avx512vnni"))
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
