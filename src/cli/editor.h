/* Reads the chat's messages from the terminal, and keeps their history: editor.c with libedit, and
 * editor_console.c on Windows. */
#ifndef TRIT_CLI_EDITOR_H
#define TRIT_CLI_EDITOR_H

#include "cli/cli.h"

struct editor;

int editor_open(struct editor **out, struct trit_error *err);
void editor_close(struct editor *e);

/* Replaces *message with the next one, which may be empty or have several lines; the caller checks
 * `failed`. Ctrl-C drops what was typed. Returns false at the end of the input. */
bool editor_read(struct editor *e, struct bytes *message);

#endif
