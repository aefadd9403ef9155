/* The string formats. A pattern may leave out rare spellings, but admits nothing that is wrong. */
#include <string.h>

#include "text/grammar/compiler.h"

#define YEAR "(\\d{3}[1-9]|\\d\\d[1-9]0|\\d[1-9]00|[1-9]000)"
#define FOURTH "(0[48]|[2468][048]|[13579][26])"
#define DAY                                                                    \
    "((0[1-9]|1[0-2])-(0[1-9]|1\\d|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]" \
    "|1[02])-31)"
#define DATE "(" YEAR "-" DAY "|(\\d\\d" FOURTH "|" FOURTH "00)-02-29)"
#define CLOCK "([01]\\d|2[0-3]):[0-5]\\d"
#define TIME CLOCK ":[0-5]\\d(\\.\\d{1,9})?(Z|[+-]" CLOCK ")"

#define AMOUNT "\\d{1,9}"
#define HOURS "T(" AMOUNT "H(" AMOUNT "M(" AMOUNT "S)?)?|" AMOUNT "M(" AMOUNT "S)?|" AMOUNT "S)"
#define DAYS "(" AMOUNT "Y(" AMOUNT "M(" AMOUNT "D)?)?|" AMOUNT "M(" AMOUNT "D)?|" AMOUNT "D)"

#define HEX "[0-9a-fA-F]"
#define OCTET "(25[0-5]|2[0-4]\\d|1\\d\\d|[1-9]?\\d)"
#define QUAD HEX "{1,4}"
#define LABEL "[a-zA-Z0-9]+(-[a-zA-Z0-9]+)*"
#define SHORT_LABEL "[a-zA-Z0-9](-?[a-zA-Z0-9]){0,19}"
#define URI_TEXT "([\\w.~!$&'()*+,;=:@/?-]|%" HEX HEX ")*"

static const struct {
    const char *name, *pattern;
} FORMATS[] = {
    {"date", "^" DATE "$"},
    {"time", "^" TIME "$"},
    {"date-time", "^" DATE "T" TIME "$"},
    {"duration", "^P(" DAYS "(" HOURS ")?|" HOURS "|" AMOUNT "W)$"},
    {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$"},
    {"email", "^[\\w+-]+(\\.[\\w+-]+)*@" LABEL "(\\." LABEL ")+$"},
    {"hostname", "^" SHORT_LABEL "(\\." SHORT_LABEL "){0,5}$"},
    {"ipv4", "^" OCTET "(\\." OCTET "){3}$"},
    {"ipv6", "^(" QUAD "(:" QUAD "){7}|(" QUAD "(:" QUAD "){0,2})?::(" QUAD "(:" QUAD "){0,3})?)$"},
    {"uri", "^[a-z][a-z0-9+.-]*:(//(" LABEL "(\\." LABEL ")*(:\\d{1,5})?)?([/?]" URI_TEXT
            ")?|\\w" URI_TEXT ")(#" URI_TEXT ")?$"},
};

const char *format_pattern(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (!strcmp(FORMATS[i].name, name))
            return FORMATS[i].pattern;
    return NULL;
}
