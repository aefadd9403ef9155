/* Whether something else is using the machine. */
#include <math.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "base/clock.h"
#include "base/file.h"
#include "eval/run.h"

/* The seconds that all processors have spent on work, or -1 where there is no /proc/stat. */
static double work_seconds(void)
{
    enum { IDLE = 3, IO_WAIT = 4, COLUMNS = 8 };
    struct bytes text = {0};
    double ticks = 0;
    bool known =
        !file_read_text("/proc/stat", 1 << 24, &text, NULL) && !strncmp(text.data, "cpu ", 4);
    char *at = known ? text.data + 4 : NULL;
    for (int column = 0; known && column < COLUMNS; column++) {
        double value = strtod(at, &at);
        ticks += column == IDLE || column == IO_WAIT ? 0 : value;
    }
    bytes_free(&text);
    return known ? ticks / (double)sysconf(_SC_CLK_TCK) : -1;
}

double busy_processors(void)
{
    double start = clock_seconds(), before = work_seconds(), load;
    if (before < 0)
        return getloadavg(&load, 1) == 1 ? load : 0;
    nanosleep(&(struct timespec){.tv_nsec = 250000000}, NULL);
    return round(100 * fmax(work_seconds() - before, 0) / (clock_seconds() - start)) / 100;
}

bool busy_enough_to_matter(double processors)
{
    return processors >= fmax(0.5, 0.05 * (double)sysconf(_SC_NPROCESSORS_ONLN));
}
