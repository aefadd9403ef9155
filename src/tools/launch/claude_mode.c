#include "tools/launch/claude_mode.h"

#include <stdlib.h>

#include "base/file.h"

enum { MAX_SETTINGS = 16 << 20 };

static bool text_chooses(struct span text)
{
    json_t *settings = NULL;
    json_parse(text, 0, &settings, NULL);
    const bool chooses =
        json_is_string(json_object_get(json_object_get(settings, "permissions"), "defaultMode"));
    json_decref(settings);
    return chooses;
}

/* Only a regular file is read, since a pipe would then be empty for Claude Code. */
static bool file_chooses(const char *path)
{
    struct os_info file;
    struct bytes text = {0};
    const bool chooses = path && !os_path_info(path, &file) && file.kind == OS_FILE &&
                         !file_read_text(path, MAX_SETTINGS, &text, NULL) &&
                         text_chooses(bytes_span(&text));
    bytes_free(&text);
    return chooses;
}

static bool home_chooses(void)
{
    char *home;
    char *path = !agent_home(&home, "CLAUDE_CONFIG_DIR", ".claude", NULL) && home
                     ? path_join(home, "settings.json")
                     : NULL;
    const bool chooses = file_chooses(path);
    free(path);
    free(home);
    return chooses;
}

bool claude_mode_is_chosen(const struct agent_setup *s)
{
    const char *given = agent_option(s, "--settings");
    return agent_option(s, "--permission-mode") ||
           agent_option(s, "--dangerously-skip-permissions") ||
           (given && (text_chooses(span_of(given)) || file_chooses(given))) ||
           file_chooses(".claude/settings.local.json") || file_chooses(".claude/settings.json") ||
           home_chooses();
}
