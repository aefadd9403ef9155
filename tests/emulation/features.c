/* Stands in for base/os/cpu.c beside the kernels that are compiled against SIMDe. */
#include "base/os/os.h"

unsigned cpu_features(void)
{
    return CPU_AVX2 | CPU_AVX_VNNI | CPU_AVX512;
}
