/* An allocator that fails on request, for every library in the process, and a system that is short
 * of memory or disk. Link it, or preload it with TRIT_SCARCITY naming a file that holds the struct,
 * through which another process steers it. */
#ifndef TRIT_TESTS_SCARCITY_H
#define TRIT_TESTS_SCARCITY_H

#include <stdatomic.h>
#include <stdint.h>

struct scarcity {
    _Atomic int64_t countdown; /* the allocation that takes it to 0 fails; 0: none will */
    _Atomic int64_t lasting;   /* if not 0, so do all after that one */
    _Atomic int64_t failures;
    _Atomic int64_t free_memory; /* If not 0, the system says that it has so many bytes. */
    _Atomic int64_t free_disk;   /* Likewise of every disk, whose size is then 100 GiB. */
};

extern struct scarcity *scarcity __attribute__((visibility("default")));

#endif
