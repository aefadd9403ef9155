/* The files of assets/, which the build puts in the program. */
#ifndef TRIT_TOOLS_EVAL_ASSETS_H
#define TRIT_TOOLS_EVAL_ASSETS_H

#include "base/asset.h"

extern const struct asset eval_assets[];

/* A NUL follows the bytes. `data` is NULL if there is no such file. */
static inline struct span eval_asset(const char *name)
{
    const struct asset *asset = asset_find(eval_assets, name);
    return asset ? asset->content : (struct span){0};
}

#endif
