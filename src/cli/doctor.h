/* The program as a child of `trit doctor` or of "auto" (model/placement/child.h). */
#ifndef TRIT_CLI_DOCTOR_H
#define TRIT_CLI_DOCTOR_H

#include "model/placement/child.h"

/* Answers the request, and returns an exit status. */
int doctor_child(const char *request);

#endif
