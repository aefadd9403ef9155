/* Reads one value of the XML-parameter format, in which nothing is escaped.
 *
 * A value ends at the first </parameter> that matches no <parameter> within it, and that another
 * parameter or </function> follows. Whatever comes before that tag is text.
 *
 * A value may have no such end: it holds an opening tag that it never closes, or the model has
 * misspelt or left out a tag. So the reader also notes the likeliest other end, the fallback, and
 * holds back all that follows it. The fallback is used only if the model ends its reply first,
 * and has plainly ended the call too. */
#ifndef TRIT_TEXT_REPLY_CALLS_XML_VALUE_H
#define TRIT_TEXT_REPLY_CALLS_XML_VALUE_H

#include "text/reply/calls/arguments.h"
#include "text/reply/scan.h"

/* Starts zeroed, and serves one value after another. */
struct xml_value {
    struct bytes key;
    struct bytes next_key; /* This parameter follows the fallback, unless it is empty. */
    size_t bytes_reread;   /* This many were read twice in the whole reply, for fallbacks. */
    struct xml_search {
        bool started, misspelt; /* The latter is about the opening tag. */
        bool own_lines;         /* A newline follows the opening tag, as in the templates. */
        bool newline_held;      /* It is dropped if it is the value's last byte. */
        char last;              /* The byte before the one to be searched next. */
        size_t depth;           /* The <parameter> tags that are open within the value. */
        size_t key_depth;       /* Likewise the <path> tags, if the key is "path". */
        bool in_sample;         /* The search is within a call that the value shows. */
        size_t searched;        /* The bytes past the scan, which waits at the fallback. */
        struct xml_fallback {
            bool exists;
            bool guessed;    /* The schema does not call for an end there. */
            bool after_call; /* If it is the end, the search has since left the call. */
            bool is_own;     /* It is a </parameter> that matches nothing within the value. */
            bool in_sample;
            size_t tag_size, depth;
        } fallback;
    } search;
};

/* Starts the value whose opening tag is `tag`, and writes its key. */
void xml_value_start(struct xml_value *v, struct span tag, struct span key,
                     struct call_arguments *a);
/* With CALL_ENDED the scan is past the value's closing tag. */
enum call_progress xml_value_read(struct xml_value *v, struct scan *s, struct call_arguments *a);

bool xml_value_failed(const struct xml_value *v);
void xml_value_free(struct xml_value *v);

#endif
