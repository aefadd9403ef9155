/* How much work a submission may hold. Windows resets a GPU that is busy for two seconds, and
 * phones and amdgpu have watchdogs too. Devices differ a thousandfold in speed, so the limit
 * follows the measured rate. */
#include <math.h>

#include "compute/gpu/vulkan/vulkan.h"

static const double AIM_SECONDS = 0.1;
/* A time may include a pause of the host's, so one submission moves the limit only so far. */
static const double MOST_CHANGE = 4;
/* A slow GPU does 70 billion multiply-adds a second, and a software rasteriser about one billion.
 */
const double VULKAN_FIRST_WORK = 0x1p33;
static const double LEAST_WORK = 0x1p27;

double vulkan_next_work(double most_work, double work, double seconds)
{
    /* Transfers count as no work, and little work that was quick shows only the fixed costs. */
    if (work < LEAST_WORK || (work < most_work / MOST_CHANGE && seconds < AIM_SECONDS))
        return most_work;
    const double fitting = work * AIM_SECONDS / seconds;
    return fmax(fmin(fitting, most_work * MOST_CHANGE), fmax(most_work / MOST_CHANGE, LEAST_WORK));
}
