#include "cli/state.h"

#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>

#include "base/bytes.h"

char *state_path(const char *name)
{
    const char *state = getenv("XDG_STATE_HOME"), *home = getenv("HOME");
    struct bytes path = {0};
    if (state && state[0] == '/')
        bytes_printf(&path, "%s/trit/%s", state, name);
    else if (home && *home)
        bytes_printf(&path, "%s/.local/state/trit/%s", home, name);
    if (path.failed)
        bytes_free(&path);
    return path.data;
}

void state_make_folders(char *path)
{
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        mkdir(path, 0700);
        *slash = '/';
    }
}
