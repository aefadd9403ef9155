#include "eval/assets.h"

static const struct {
    const char *name;
    struct span content;
} assets[] = {
#include "assets.inc"
};

struct span eval_asset(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(assets); i++)
        if (!strcmp(assets[i].name, name))
            return assets[i].content;
    return (struct span){0};
}
