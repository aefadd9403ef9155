#include "compute/cpu/kernels.h"

#include <stdio.h>
#include <string.h>

#include "base/os/os.h"

void kernels_init(struct kernels *k, unsigned cpu)
{
    k->name = "scalar";
    kernels_matmul_scalar(k);
    kernels_float_scalar(k);
#if defined(__x86_64__)
    if (cpu & CPU_AVX2)
        kernels_init_avx2(k);
    if (cpu & CPU_AVX_VNNI)
        kernels_init_avxvnni(k);
    if (cpu & CPU_AVX512)
        kernels_init_avx512(k);
#elif defined(__aarch64__)
    if (cpu & CPU_NEON)
        kernels_init_armv8(k);
    if (cpu & CPU_DOTPROD)
        kernels_init_dotprod(k);
    if (cpu & CPU_I8MM)
        kernels_init_neon(k);
#else
    (void)cpu;
#endif
}

static const struct {
    const char *name;
    unsigned features;
} SETS[] = {
    {"scalar", 0},
    {"avx2", CPU_AVX2},
    {"avxvnni", CPU_AVX2 | CPU_AVX_VNNI},
    {"avx512", CPU_AVX2 | CPU_AVX_VNNI | CPU_AVX512},
    {"armv8", CPU_NEON},
    {"dotprod", CPU_NEON | CPU_DOTPROD},
    {"neon", CPU_NEON | CPU_DOTPROD | CPU_I8MM},
};

const char *kernels_set_name(size_t index)
{
    return index < COUNT_OF(SETS) ? SETS[index].name : NULL;
}

int kernels_cap(const char *isa, unsigned *mask, struct trit_error *err)
{
    *mask = ~0U;
    if (!isa || !*isa)
        return 0;
    char known[128] = "";
    for (size_t i = 0; i < COUNT_OF(SETS); i++) {
        if (!strcasecmp(isa, SETS[i].name)) {
            *mask = SETS[i].features;
            return 0;
        }
        const char *joint = !i ? "" : i + 1 < COUNT_OF(SETS) ? ", " : " or ";
        const size_t used = strlen(known);
        snprintf(known + used, sizeof known - used, "%s%s", joint, SETS[i].name);
    }
    return fail(err, TRIT_E_ARGUMENT, "instruction set %s: unknown; use %s", isa, known);
}
