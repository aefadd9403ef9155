/* What surrounds the process: its terminal, its variables, the user's folders and libraries. */
#include <dlfcn.h>
#include <stdlib.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include "base/os/os.h"

bool os_is_terminal(FILE *stream)
{
    return isatty(fileno(stream));
}

size_t os_terminal_columns(FILE *stream)
{
    struct winsize size;
    return ioctl(fileno(stream), TIOCGWINSZ, &size) ? 0 : size.ws_col;
}

void os_stream_lock(FILE *stream)
{
    flockfile(stream);
}

void os_stream_unlock(FILE *stream)
{
    funlockfile(stream);
}

const char *os_getenv(const char *name)
{
    return getenv(name);
}

/* The XDG specification has a relative path in one of its variables ignored. */
bool os_user_folder(struct bytes *out, enum os_folder kind)
{
    static const struct {
        const char *variable, *at_home;
    } folders[] = {
        [OS_HOME] = {NULL, ""},
        [OS_STATE] = {"XDG_STATE_HOME", "/.local/state"},
        [OS_CACHE] = {"XDG_CACHE_HOME", "/.cache"},
        [OS_CONFIG] = {"XDG_CONFIG_HOME", "/.config"},
        [OS_TEMPORARY] = {"TMPDIR", NULL},
    };
    const char *home = getenv("HOME");
    const char *given = folders[kind].variable ? getenv(folders[kind].variable) : NULL;
    if (kind == OS_TEMPORARY)
        bytes_puts(out, given && *given ? given : "/tmp");
    else if (given && os_root_size(given))
        bytes_puts(out, given);
    else if (home && *home)
        bytes_printf(out, "%s%s", home, folders[kind].at_home);
    else
        return false;
    return true;
}

void *os_library_open(const char *name)
{
    return dlopen(name, RTLD_NOW | RTLD_LOCAL);
}

void *os_library_find(void *library, const char *symbol)
{
    return dlsym(library, symbol);
}

void os_library_close(void *library)
{
    if (library)
        dlclose(library);
}
