/* Reads what nvcc made of the kernels, so that the emulator knows only those that a card would. */
#ifndef TRIT_TESTS_EMULATOR_FATBIN_H
#define TRIT_TESTS_EMULATOR_FATBIN_H

#include <string>

#include "driver.h"

namespace emulator
{

/* Lists the kernels of a fat binary, with the size of each one's parameters. It fails as a driver
 * does if there is no code that the card can run. */
CUresult read_fatbin(std::map<std::string, size_t> &kernels, const void *image);

} // namespace emulator

#endif
