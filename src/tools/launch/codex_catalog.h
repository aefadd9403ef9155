/* What Codex is told about the model. Without this it has no tool for editing files. */
#ifndef TRIT_TOOLS_LAUNCH_CODEX_CATALOG_H
#define TRIT_TOOLS_LAUNCH_CODEX_CATALOG_H

#include "tools/launch/local_server.h"

/* Returns the content of the file that `model_catalog_json` names, or NULL if memory ran out. */
json_t *codex_catalog(const struct local_server *server, bool lean);

#endif
