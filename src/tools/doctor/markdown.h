/* Printing one stage of the report. */
#ifndef TRIT_TOOLS_DOCTOR_MARKDOWN_H
#define TRIT_TOOLS_DOCTOR_MARKDOWN_H

#include "base/json.h"

/* Prints the stage's "title", its "rows" (exam.h) as notes and tables, and any "output" and
 * "failure". */
int markdown_stage(const struct trit_log *out, const json_t *stage, struct trit_error *err);

#endif
