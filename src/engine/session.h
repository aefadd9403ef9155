/* A session is a task without a sampler, whose owner waits for each piece of work. */
#ifndef TRIT_ENGINE_SESSION_H
#define TRIT_ENGINE_SESSION_H

#include "engine/task.h"

const struct task *session_task(const struct trit_session *session);

#endif
