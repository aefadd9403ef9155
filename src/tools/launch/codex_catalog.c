#include "tools/launch/codex_catalog.h"

#include "base/asset.h"

extern const struct asset launch_assets[];

enum {
    MOST_OUTPUT_KEPT = 10000, /* Codex cuts a tool's output to this many tokens, */
    PARTS_OF_WINDOW = 8,      /* or to this part of the context. */
    PARTS_FOR_REPLY = 4,      /* It compacts the conversation while this part is still free. */
};

/* A catalog must bring the instructions too. Codex's own are written for OpenAI's models. */
static json_t *instructions(bool lean)
{
    return json_sprintf("%s%s", asset_find(launch_assets, "codex.txt")->content.data,
                        lean ? "" : asset_find(launch_assets, "codex-more.txt")->content.data);
}

/* No efforts are listed, since Codex would then send one by default, and so cut the thinking. */
json_t *codex_catalog(const struct local_server *server, bool lean)
{
    const size_t output_kept = min_size(MOST_OUTPUT_KEPT, server->window / PARTS_OF_WINDOW);
    const struct json_field fields[] = {
        {"slug", json_c_string(server->model)},
        {"display_name", json_c_string(server->model)},
        {"visibility", json_string("list")},
        {"priority", json_integer(0)},
        {"supported_in_api", json_true()},
        {"base_instructions", instructions(lean)},
        {"context_window", json_size(server->window)},
        {"auto_compact_token_limit", json_size(server->window - server->window / PARTS_FOR_REPLY)},
        {"input_modalities", json_pack("[s s*]", "text", server->vision ? "image" : NULL)},
        {"supported_reasoning_levels", json_array()},
        {"supports_reasoning_summaries", json_true()},
        {"support_verbosity", json_false()},
        {"supports_parallel_tool_calls", json_true()},
        {"shell_type", json_string("unified_exec")},
        {"apply_patch_tool_type", json_string("freeform")},
        {"experimental_supported_tools", json_array()},
        {"truncation_policy",
         json_pack("{ss so}", "mode", "tokens", "limit", json_size(output_kept))},
    };
    return json_pack("{s[o]}", "models", json_fields(fields, COUNT_OF(fields)));
}
