/* An allocator that fails on request, for every library in the process. Link it, or preload it with
 * TRIT_SCARCITY naming a file that holds the struct, through which another process steers it. */
#ifndef TRIT_TESTS_SCARCITY_H
#define TRIT_TESTS_SCARCITY_H

#include <stdatomic.h>
#include <stdint.h>

struct scarcity {
    _Atomic int64_t countdown; /* the allocation that takes it to 0 fails; 0: none will */
    _Atomic int64_t lasting;   /* if not 0, so do all after that one */
    _Atomic int64_t failures;
};

extern struct scarcity *scarcity __attribute__((visibility("default")));

#endif
