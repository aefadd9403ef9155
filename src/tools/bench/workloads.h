/* Four synthetic patterns of shared prefixes, with the parameters of the radixbench benchmark
 * (github.com/anthony-chaudhary/fak), so that its published figures can be compared. */
#ifndef TRIT_TOOLS_BENCH_WORKLOADS_H
#define TRIT_TOOLS_BENCH_WORKLOADS_H

#include "base/common.h"

/* After the four comes a pair of prompts, for eviction on command. */
enum { PATTERN_EVICTION = 4, PATTERNS, PATTERN_REQUESTS = 30, PATTERN_TOKENS = 288 };

struct bench_request {
    int32_t tokens[PATTERN_TOKENS];
    size_t count;
};

struct bench_pattern {
    const char *name;
    size_t vocabulary;
    struct bench_request requests[PATTERN_REQUESTS]; /* in order of arrival */
    size_t count;
};

void pattern_make(struct bench_pattern *p, size_t index, size_t vocabulary);

#endif
