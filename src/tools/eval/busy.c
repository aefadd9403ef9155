/* Whether something else is using the machine. */
#include <math.h>

#include "base/os/os.h"
#include "tools/eval/run.h"

double busy_processors(void)
{
    double start = clock_seconds(), before = os_work_seconds();
    if (before < 0)
        return os_load();
    os_sleep(0.25);
    return round(100 * fmax(os_work_seconds() - before, 0) / (clock_seconds() - start)) / 100;
}

bool busy_enough_to_matter(double processors)
{
    return processors >= fmax(0.5, 0.05 * (double)os_online_cpus());
}
