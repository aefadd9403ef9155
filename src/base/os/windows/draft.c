/* Write, then rename. A draft is marked for deletion until it is whole, so that Windows removes it
 * however the process ends. Only a power cut leaves one behind. */
#include <io.h>

#include "base/os/windows/win32.h"

static HANDLE handle_of_draft(const struct os_draft *d)
{
    return (HANDLE)_get_osfhandle(_fileno(d->stream)); /* NOLINT(performance-no-int-to-ptr) */
}

/* Opening without sharing fails for as long as the writer has the file open. */
static void remove_if_abandoned(const char *folder, const char *name)
{
    struct bytes path = {0};
    wchar_t *wide;
    bytes_printf(&path, "%s/%s", folder, name);
    if (!path.failed && !widen_path(&wide, path.data)) {
        HANDLE file = CreateFileW(wide, DELETE, 0, NULL, OPEN_EXISTING,
                                  FILE_FLAG_DELETE_ON_CLOSE | FILE_FLAG_OPEN_REPARSE_POINT, NULL);
        if (file != INVALID_HANDLE_VALUE)
            CloseHandle(file);
        free(wide);
    }
    bytes_free(&path);
}

void os_sweep_drafts(const char *folder)
{
    struct os_names names;
    os_list_folder(&names, folder);
    for (size_t i = 0; i < names.count; i++)
        if (is_draft_name(names.items[i]))
            remove_if_abandoned(folder, names.items[i]);
    os_names_free(&names);
}

static int create_beside_target(struct os_draft *d, HANDLE *file, bool inherits)
{
    size_t size = strlen(d->target);
    while (size > os_root_size(d->target) && !strchr(OS_SEPARATORS, d->target[size - 1]))
        size--;
    bytes_append(&d->temporary, d->target, size);
    bytes_puts(&d->temporary, "./");
    if (d->temporary.failed)
        return ENOMEM;
    if (d->flags & OS_SWEEP)
        os_sweep_drafts(d->temporary.data);
    struct privacy privacy;
    const struct opening how = {
        .access = GENERIC_WRITE | DELETE | (inherits ? WRITE_DAC : 0),
        .disposition = CREATE_NEW,
        .security = inherits || d->flags & OS_PRIVATE ? &privacy.attributes : NULL,
    };
    const int cause = how.security ? privacy_init(&privacy, false) : 0;
    return cause ? cause : create_in_folder(file, &d->temporary, how);
}

int os_draft_open(struct os_draft *d, const char *path, unsigned flags)
{
    *d = (struct os_draft){.target = strdup(path), .flags = flags};
    const bool inherits = flags & OS_SAME_MODE && !os_access(path, 0);
    HANDLE file;
    int cause = d->target ? create_beside_target(d, &file, inherits) : ENOMEM;
    if (!cause) {
        if (inherits)
            copy_permissions(file, path);
        cause = delete_on_close(file, true);
        if (!cause)
            cause = os_open_stream(&d->stream, descriptor_of(file));
        CloseHandle(file);
    }
    if (cause)
        os_draft_discard(d);
    return cause;
}

int os_draft_write(struct os_draft *d, const void *data, size_t size)
{
    return os_write(descriptor_of(handle_of_draft(d)), data, size);
}

static int flush(const struct os_draft *d)
{
    if (fflush(d->stream) || ferror(d->stream))
        return errno ? errno : EIO;
    return d->flags & OS_DURABLE ? cause_of(FlushFileBuffers(handle_of_draft(d))) : 0;
}

int os_draft_commit(struct os_draft *d)
{
    HANDLE file = handle_of_draft(d);
    int cause = flush(d);
    if (!cause)
        cause = delete_on_close(file, false);
    if (!cause)
        cause = rename_handle(file, d->target, !(d->flags & OS_NEW));
    if (cause)
        delete_on_close(file, true);
    os_draft_discard(d);
    return cause;
}

void os_draft_discard(struct os_draft *d)
{
    if (d->stream)
        fclose(d->stream);
    bytes_free(&d->temporary);
    free(d->target);
    *d = (struct os_draft){0};
}
