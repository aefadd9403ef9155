/* Ctrl-C as a flag. A signal handler can reach nothing but a global. */
#include <signal.h>
#include <stdatomic.h>

#include "cli/cli.h"

static atomic_bool interrupted;

static void on_interrupt(int number)
{
    (void)number;
    atomic_store(&interrupted, true);
}

void cli_catch_interrupts(void)
{
    struct sigaction action = {.sa_handler = on_interrupt, .sa_flags = SA_RESTART};
    sigemptyset(&action.sa_mask);
    sigaction(SIGINT, &action, NULL);
}

bool cli_interrupted(void)
{
    return atomic_load(&interrupted);
}

void cli_clear_interrupt(void)
{
    atomic_store(&interrupted, false);
}
