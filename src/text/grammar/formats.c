/* The string formats of JSON Schema, and those that Pydantic and Zod add. A pattern may leave out
 * rare spellings, but admits nothing that is spelled wrongly. */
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
#define HOST_LABEL "[a-zA-Z0-9]([a-zA-Z0-9-]{0,61}[a-zA-Z0-9])?"
#define URI_TEXT "([\\w.~!$&'()*+,;=:@/?-]|%" HEX HEX ")*"
#define AUTHORITY "(" URI_USER "@)?" LABEL "(\\." LABEL ")*(:" PORT ")?"
#define URI_USER "([\\w.~!$&'()*+;=:-]|%" HEX HEX ")+"
#define PORT "(\\d{1,4}|[1-5]\\d{4}|6[0-4]\\d{3}|65[0-4]\\d\\d|655[0-2]\\d|6553[0-5])"
#define SCHEME "[a-z][a-z0-9+.-]*:"
#define URI_END "([/?]" URI_TEXT ")?"
#define FRAGMENT "(#" URI_TEXT ")?"
#define URI SCHEME "(//(" AUTHORITY URI_END "|/" URI_TEXT ")|\\w" URI_TEXT ")" FRAGMENT
#define EMAIL "[\\w'+-]+(\\.[\\w'+-]+)*@" LABEL "(\\." LABEL ")+"

#define UUID(version) "^" HEX "{8}-" HEX "{4}-" version HEX "{3}-[89abAB]" HEX "{3}-" HEX "{12}$"
#define IPV4 OCTET "(\\." OCTET "){3}"
#define GAP(before, after) \
    "(" QUAD "(:" QUAD "){0," before "})?::(" QUAD "(:" QUAD "){0," after "})?"
#define IPV6                                                                              \
    "(" QUAD "(:" QUAD "){7}|" GAP("0", "5") "|" GAP("1", "4") "|" GAP("2", "3") "|" GAP( \
        "3", "2") "|" GAP("4", "1") "|" GAP("5", "0") ")"
#define CIDR4 IPV4 "/(3[0-2]|[12]?\\d)"
#define CIDR6 IPV6 "/(12[0-8]|1[01]\\d|[1-9]?\\d)"
#define BASE64(digit) "^(" digit "{4})*(" digit "{2}==|" digit "{3}=)?$"

#define REGEX_ESCAPE "\\\\[dDsSwWnt!-/:-@\\[-`{-~]"
#define REGEX_CLASS "\\[\\^?(a-z|A-Z|a-f|A-F|0-9|1-9|" REGEX_ESCAPE "|[^\\[\\]\\\\^-])+-?\\]"
#define REGEX_ATOM "[^$()*+?\\[\\\\\\]^{|}]|" REGEX_ESCAPE "|" REGEX_CLASS
#define REGEX_OF(atom) "([$^|]|(" atom ")(([*+?]|\\{(\\d{1,3},?|[01],[1-9]\\d{0,2})\\})[?]?)?)*"
#define REGEX_GROUP(inner) "\\((\\?:)?" REGEX_OF(inner) "\\)"

static const struct string_format FORMATS[] = {
    {"date", "^" DATE "$", 0},
    {"time", "^" TIME "$", 0},
    {"date-time", "^" DATE "T" TIME "$", 0},
    {"duration", "^P(" DAYS "(" HOURS ")?|" HOURS "|" AMOUNT "W)$", 0},
    {"zoneinfo", "^[A-Z][\\w+-]*(/[A-Z][\\w+-]*){0,2}$", 0},

    {"uuid", "^" HEX "{8}(-" HEX "{4}){3}-" HEX "{12}$", 0},
    {"uuid1", UUID("1"), 0},
    {"uuid3", UUID("3"), 0},
    {"uuid4", UUID("4"), 0},
    {"uuid5", UUID("5"), 0},
    {"uuid6", UUID("6"), 0},
    {"uuid7", UUID("7"), 0},
    {"uuid8", UUID("8"), 0},

    {"email", "^" EMAIL "$", 0},
    {"name-email", "^(" EMAIL "|\\w+( \\w+)* <" EMAIL ">)$", 0},
    {"hostname", "^" HOST_LABEL "(\\." HOST_LABEL ")*$", 253},
    {"uri", "^" URI "$", 0},
    {"multi-host-uri", "^" SCHEME "//" AUTHORITY "(," AUTHORITY ")*" URI_END FRAGMENT "$", 0},

    {"ipv4", "^" IPV4 "$", 0},
    {"ipv6", "^" IPV6 "$", 0},
    {"ipvanyaddress", "^(" IPV4 "|" IPV6 ")$", 0},
    {"ipv4interface", "^" CIDR4 "$", 0},
    {"ipv6interface", "^" CIDR6 "$", 0},
    {"ipvanyinterface", "^(" CIDR4 "|" CIDR6 ")$", 0},
    {"ipv4network", "^" CIDR4 "$", 0},
    {"ipv6network", "^" CIDR6 "$", 0},
    {"ipvanynetwork", "^(" CIDR4 "|" CIDR6 ")$", 0},

    {"base64", BASE64("[A-Za-z0-9+/]"), 0},
    {"base64url", BASE64("[\\w-]"), 0},
    {"jwt", "^[\\w-]+\\.[\\w-]+\\.[\\w-]*$", 0},
    {"fraction", "^-?\\d+(/[1-9]\\d*|\\.\\d+)?$", 0},
    {"regex", "^" REGEX_OF(REGEX_ATOM "|" REGEX_GROUP(REGEX_ATOM "|" REGEX_GROUP(REGEX_ATOM))) "$",
     0},

    {"binary", NULL, 0},
    {"password", NULL, 0},
    {"path", NULL, 0},
    {"file-path", NULL, 0},
    {"directory-path", NULL, 0},
};

const struct string_format *format_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(FORMATS); i++)
        if (!strcmp(FORMATS[i].name, name))
            return &FORMATS[i];
    return NULL;
}
