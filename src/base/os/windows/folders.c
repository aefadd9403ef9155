/* Folders. */
#include "base/os/windows/win32.h"

static int read_names(HANDLE search, WIN32_FIND_DATAW *entry, struct bytes *list)
{
    int cause;
    do {
        char *name;
        cause = narrow(&name, entry->cFileName);
        if (!cause)
            cause = names_add(list, name);
        free(name);
    } while (!cause && FindNextFileW(search, entry));
    return cause ? cause : cause_of(GetLastError() == ERROR_NO_MORE_FILES);
}

/* The root of a drive has no "." in it, so a search there may find nothing at all. */
static int list_matches(struct bytes *list, const char *pattern)
{
    wchar_t *wide;
    int cause = widen_path(&wide, pattern);
    if (cause)
        return cause;
    WIN32_FIND_DATAW entry;
    HANDLE search = FindFirstFileExW(wide, FindExInfoBasic, &entry, FindExSearchNameMatch, NULL,
                                     FIND_FIRST_EX_LARGE_FETCH);
    if (search == INVALID_HANDLE_VALUE) {
        cause = cause_of(GetLastError() == ERROR_FILE_NOT_FOUND);
    } else {
        cause = read_names(search, &entry, list);
        FindClose(search);
    }
    free(wide);
    return cause;
}

int os_list_folder(struct os_names *out, const char *path)
{
    struct bytes pattern = {0}, list = {0};
    struct os_info info;
    int cause = os_path_info(path, &info);
    bytes_printf(&pattern, "%s%s*", path, path[os_root_size(path)] ? "/" : "");
    if (!cause && info.kind != OS_FOLDER)
        cause = ENOTDIR;
    if (!cause)
        cause = pattern.failed ? ENOMEM : list_matches(&list, pattern.data);
    bytes_free(&pattern);
    return names_finish(out, &list, cause);
}

static int make_folder(const char *path, unsigned flags)
{
    struct privacy privacy;
    wchar_t *wide = NULL;
    int cause = flags & OS_PRIVATE ? privacy_init(&privacy, true) : 0;
    if (!cause)
        cause = widen_path(&wide, path);
    if (!cause)
        cause = cause_of(CreateDirectoryW(wide, flags & OS_PRIVATE ? &privacy.attributes : NULL));
    free(wide);
    return cause;
}

/* Returns the size of the path up to its last separator before `end`, or 0 if that is its root. */
static size_t parent_size(const char *path, size_t end)
{
    const size_t root = os_root_size(path);
    while (end > root && !strchr(OS_SEPARATORS, path[end - 1]))
        end--;
    return end > root ? end - 1 : 0;
}

/* This goes up to a folder that exists and then down, since the first parts of a share's path are
 * no folders. */
int os_make_parents(const char *path, unsigned flags)
{
    char *folder = strdup(path);
    if (!folder)
        return ENOMEM;
    const size_t wanted = parent_size(path, strlen(path));
    size_t size = wanted;
    for (; size; size = parent_size(path, size)) {
        folder[size] = '\0';
        if (os_access(folder, 0) != ENOENT)
            break;
    }
    int cause = 0;
    while (!cause && size < wanted) {
        if (size)
            folder[size] = path[size];
        size = strlen(folder);
        cause = make_folder(folder, flags);
        cause = cause == EEXIST ? 0 : cause;
    }
    free(folder);
    return cause;
}

int os_make_unique_folder(char *pattern)
{
    int cause = EEXIST;
    for (int tries = 0; cause == EEXIST && tries < NAME_TRIES; tries++)
        cause = randomize_name(pattern) ? EIO : make_folder(pattern, OS_PRIVATE);
    return cause;
}

/* Windows would also remove a link to a folder, however full that is. */
int os_remove_folder(const char *path)
{
    struct os_info info;
    wchar_t *wide = NULL;
    int cause = os_link_info(path, &info);
    if (!cause)
        cause = info.kind == OS_FOLDER ? widen_path(&wide, path) : ENOTDIR;
    if (!cause)
        cause = cause_of(RemoveDirectoryW(wide));
    free(wide);
    return cause;
}

/* A junction and a mounted disk count as links, so neither is entered. The depth is bounded by the
 * length of a path. */
void os_remove_tree(const char *path) /* NOLINT(misc-no-recursion) */
{
    if (os_remove(path) != EISDIR)
        return;
    struct os_names names;
    os_list_folder(&names, path);
    for (size_t i = 0; i < names.count; i++) {
        struct bytes inside = {0};
        bytes_printf(&inside, "%s/%s", path, names.items[i]);
        if (!inside.failed)
            os_remove_tree(inside.data);
        bytes_free(&inside);
    }
    os_names_free(&names);
    os_remove_folder(path);
}
