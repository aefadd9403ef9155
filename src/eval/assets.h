/* The files of assets/, which the build puts in the program. */
#ifndef TRIT_EVAL_ASSETS_H
#define TRIT_EVAL_ASSETS_H

#include "base/bytes.h"

/* A NUL follows the bytes. `data` is NULL if there is no such file. */
struct span eval_asset(const char *name);

#endif
