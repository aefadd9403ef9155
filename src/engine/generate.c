#include "engine/generate.h"

struct generate_options generate_defaults(void)
{
    return (struct generate_options){
        .sampling = sampling_defaults(),
        .max_tokens = GENERATE_UNLIMITED,
        .thinking_budget = GENERATE_UNLIMITED,
    };
}
