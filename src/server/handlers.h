/* The first steps of the routes in this folder. The table in routes.c says where each runs. */
#ifndef TRIT_SERVER_HANDLERS_H
#define TRIT_SERVER_HANDLERS_H

#include "server/route_context.h"

/* route_generate.c */
route_fn route_generate;
/* route_prompt.c */
route_fn route_count, route_apply_template, route_evict;
/* route_tokens.c */
route_fn route_tokenize, route_detokenize;
/* route_models.c */
route_fn route_models, route_model, route_load, route_unload;
/* route_props.c */
route_fn route_props, route_server_info;
/* route_status.c */
route_fn route_root, route_health, route_slots, route_control, route_shutdown;
/* route_metrics.c */
route_fn route_metrics;

#endif
