#include "cli/state.h"

#include "base/os/os.h"

char *state_path(const char *name)
{
    struct bytes path = {0};
    if (os_user_folder(&path, OS_STATE))
        bytes_printf(&path, "/trit/%s", name);
    if (path.failed)
        bytes_free(&path);
    return path.data;
}
