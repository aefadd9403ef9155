/* The benchmarks' results as Markdown tables. The first result of a table brings its heading. */
#ifndef TRIT_CLI_BENCH_TABLES_H
#define TRIT_CLI_BENCH_TABLES_H

#include "cli/cli.h"

int bench_print_speed(const json_t *result, bool first, struct trit_error *err);
int bench_print_cache(const json_t *result, bool first, struct trit_error *err);
int bench_print_speculation(const json_t *result, bool first, struct trit_error *err);
/* Prints the time by operation of a result of speed. */
void bench_print_profile(const json_t *result);

#endif
