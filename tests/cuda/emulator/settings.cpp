#include "settings.h"

#include <cstdio>
#include <cstdlib>
#include <cstring>

namespace emulator
{

bool tensor_cores_are_wrong, copies_are_deferred;
static uint64_t seed, random_state;

static uint64_t number_in(const char *variable, uint64_t otherwise)
{
    const char *text = getenv(variable);
    return text && *text ? strtoull(text, nullptr, 10) : otherwise;
}

const architecture &card()
{
    static const architecture known[] = {{70, 96 << 10},   {75, 64 << 10}, {80, 163 << 10},
                                         {86, 99 << 10},   {89, 99 << 10}, {90, 227 << 10},
                                         {100, 227 << 10}, {120, 99 << 10}};
    const uint64_t number = number_in("TRIT_EMULATOR_ARCH", 90);
    for (const architecture &a : known)
        if (static_cast<uint64_t>(a.number) == number)
            return a;
    fprintf(stderr, "CUDA emulator: TRIT_EMULATOR_ARCH names no known card\n");
    abort();
}

int multiprocessors()
{
    return static_cast<int>(number_in("TRIT_EMULATOR_SMS", 2));
}

bool has_fault(const char *name)
{
    const char *fault = getenv("TRIT_EMULATOR_FAULT");
    return fault && !strcmp(fault, name);
}

/* SplitMix64. */
uint64_t random_below(uint64_t bound)
{
    uint64_t x = random_state += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return (x ^ x >> 31) % bound;
}

void read_kernel_settings()
{
    tensor_cores_are_wrong = has_fault("wrong_mma");
    copies_are_deferred = card().number >= 80;
    const uint64_t wanted = number_in("TRIT_EMULATOR_SEED", 0);
    if (wanted != seed)
        random_state = seed = wanted;
}

} // namespace emulator
