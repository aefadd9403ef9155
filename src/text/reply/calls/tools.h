/* The tools that a model was offered, and the format in which its template has it call them. */
#ifndef TRIT_TEXT_REPLY_CALLS_TOOLS_H
#define TRIT_TEXT_REPLY_CALLS_TOOLS_H

#include "text/chat.h"
#include "text/tags.h"

enum call_format {
    CALL_FORMAT_JSON, /* {"name": "read", "arguments": {"path": "a.c"}} */
    CALL_FORMAT_XML,  /* <function=read><parameter=path>a.c</parameter></function> */
};

struct tools {
    /* [{"type": "function", "function": {"name", "parameters"}}, ...], borrowed. If it is NULL or
     * empty, the tags of a call are plain text. */
    const json_t *declared;
    /* Both formats are read between the tags. Only CALL_FORMAT_XML is also read without them. */
    enum call_format format;
    bool single_call; /* The reply ends with its first call. */
};

/* Has the template render a call, with `variables` as in struct template_input. A template that
 * knows no tools gets CALL_FORMAT_JSON. Fails only if memory runs out. */
int call_format_detect(const struct chat *chat, json_t *variables, enum call_format *out,
                       struct trit_error *err);

/* The "function" object of the tool with this name, or NULL. */
const json_t *tools_find(const struct tools *tools, struct span name);
/* Likewise, but failing that the only tool that differs by letter case or a "functions." prefix. */
const json_t *tools_find_meant(const struct tools *tools, struct span name);

#endif
