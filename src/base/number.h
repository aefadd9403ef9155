/* A setting that may have been left out. */
#ifndef TRIT_BASE_NUMBER_H
#define TRIT_BASE_NUMBER_H

#include <stdbool.h>

struct number {
    bool given;
    double value;
};

static inline double number_or(struct number n, double fallback)
{
    return n.given ? n.value : fallback;
}

static inline struct number number_first(struct number preferred, struct number other)
{
    return preferred.given ? preferred : other;
}

#endif
