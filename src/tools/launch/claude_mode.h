/* Whether the user has told Claude Code when to ask for permission. */
#ifndef TRIT_TOOLS_LAUNCH_CLAUDE_MODE_H
#define TRIT_TOOLS_LAUNCH_CLAUDE_MODE_H

#include "tools/launch/agent.h"

/* Looks at the arguments, and at the user's and the project's settings. A file that cannot be read
 * chooses nothing, and it is for Claude Code to judge it. */
bool claude_mode_is_chosen(const struct agent_setup *s);

#endif
