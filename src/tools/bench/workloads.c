#include "tools/bench/workloads.h"

static struct bench_request extended(const struct bench_pattern *p, struct bench_request r,
                                     size_t count, uint64_t seed)
{
    for (uint64_t x = 2463534242 + seed; count--;) {
        x = (1103515245 * x + 12345) % ((uint64_t)1 << 31);
        r.tokens[r.count++] = (int32_t)(x % p->vocabulary);
    }
    return r;
}

static struct bench_request root(const struct bench_pattern *p, size_t count, uint64_t seed)
{
    return extended(p, (struct bench_request){0}, count, seed);
}

static void few_shot(struct bench_pattern *p)
{
    for (size_t i = 0; i < 16; i++)
        p->requests[p->count++] = extended(p, root(p, 256, 1001), 16, 2000 + i);
}

static void multi_turn_chat(struct bench_pattern *p)
{
    p->requests[p->count++] = root(p, 64, 3001);
    for (size_t turn = 1; turn < 8; turn++)
        p->requests[p->count++] = extended(p, p->requests[turn - 1], 32, 3100 + turn);
}

/* The paths to the leaves of a tree with three children and three levels, depth first. */
static void tree_of_thought(struct bench_pattern *p)
{
    for (size_t leaf = 0; leaf < 27; leaf++) {
        struct bench_request path = root(p, 64, 4001);
        for (size_t level = 0, node = 1, below = 9; level < 3; level++, below /= 3) {
            const size_t child = leaf / below % 3;
            path = extended(p, path, 16, 7919 * node + 131 * child + 17 * level + 1);
            node = 3 * node + child + 1;
        }
        p->requests[p->count++] = path;
    }
}

/* Five agents with one system prompt take six turns each, in rotation. */
static void agents(struct bench_pattern *p)
{
    for (size_t i = 0; i < 30; i++)
        p->requests[p->count++] = extended(p, i < 5 ? root(p, 128, 5001) : p->requests[i - 5], 24,
                                           5100 + 97 * (i % 5) + i / 5);
}

static void policy_eviction(struct bench_pattern *p)
{
    p->requests[p->count++] = extended(p, root(p, 16, 9001), 8, 9100);
    p->requests[p->count++] = extended(p, root(p, 16, 9001), 8, 9200);
}

void pattern_make(struct bench_pattern *p, size_t index, size_t vocabulary)
{
    static const struct {
        const char *name;
        void (*make)(struct bench_pattern *p);
    } patterns[PATTERNS] = {
        {"few-shot", few_shot},
        {"multi-turn-chat", multi_turn_chat},
        {"tree-of-thought", tree_of_thought},
        {"agents", agents},
        {"policy-eviction", policy_eviction},
    };
    p->name = patterns[index].name;
    p->vocabulary = vocabulary;
    p->count = 0;
    patterns[index].make(p);
}
