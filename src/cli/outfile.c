#include "cli/outfile.h"

#include <stdlib.h>

#include "base/file.h"
#include "hub/name.h"

static int fail_write(const struct outfile *f, int cause, struct trit_error *err)
{
    if (cause == EEXIST)
        return fail(err, TRIT_E_IO, "%s: exists; name another file, or replace it with --force",
                    f->name);
    return fail(err, TRIT_E_IO, "%s: cannot be written: %s", f->name, os_cause_text(cause));
}

/* A name such as /dev/stdout may lead to a regular file, which the shell holds open. */
static bool is_standard_output(const struct os_info *file)
{
    struct os_info out;
    return file->kind == OS_FILE && !os_file_info(OS_STDOUT, &out) && os_same_file(file, &out);
}

static int open_device(struct outfile *f)
{
    int fd, cause = os_open(&fd, f->name, OS_WRITE);
    if (!cause)
        cause = os_open_stream(&f->stream, fd);
    os_close(fd);
    return cause;
}

/* A file is replaced through any links to it, and only if it could be written to. */
static int open_draft(struct outfile *f, bool exists, unsigned flags)
{
    char *target = NULL;
    int cause = exists ? os_real_path(&target, f->name) : 0;
    if (!cause && exists)
        cause = os_access(target, OS_WRITE);
    if (!cause)
        cause = os_draft_open(&f->draft, exists ? target : f->name,
                              flags | OS_DURABLE | OS_SAME_MODE | OS_SWEEP);
    free(target);
    if (f->draft.named)
        os_remove_on_stop(f->draft.temporary.data);
    f->stream = f->draft.stream;
    return cause;
}

int outfile_open(struct outfile *f, const char *path, unsigned flags, struct trit_error *err)
{
    const bool dash = !strcmp(path, "-");
    *f = (struct outfile){.name = dash ? "standard output" : path};
    struct os_info old;
    const bool exists = !os_path_info(path, &old);
    int cause;
    if (dash || is_standard_output(&old))
        cause = os_open_stream(&f->stream, OS_STDOUT);
    else if (exists && old.kind != OS_FILE)
        cause = open_device(f);
    else if (flags & OS_NEW && old.size)
        cause = EEXIST;
    else
        cause = open_draft(f, exists, exists ? flags & ~OS_NEW : flags);
    return cause ? fail_write(f, cause, err) : 0;
}

int outfile_write(struct outfile *f, const void *data, size_t size, struct trit_error *err)
{
    return fwrite(data, 1, size, f->stream) == size ? 0 : fail_write(f, errno, err);
}

static int close_directly(FILE *stream)
{
    const bool failed = ferror(stream);
    return fclose(stream) ? errno : failed ? EIO : 0;
}

int outfile_close(struct outfile *f, int rc, struct trit_error *err)
{
    int cause = 0;
    os_remove_on_stop(NULL);
    if (f->draft.stream && rc)
        os_draft_discard(&f->draft);
    else if (f->draft.stream)
        cause = os_draft_commit(&f->draft);
    else if (f->stream)
        cause = close_directly(f->stream);
    if (!rc && cause)
        rc = fail_write(f, cause, err);
    *f = (struct outfile){0};
    return rc;
}

/* Links count. The GGUF files in a checkpoint's folder are not part of it. */
int outfile_protect_input(const char *input, const char *output, struct trit_error *err)
{
    struct os_names names;
    bool clash = path_same_file(input, output);
    int rc = os_list_folder(&names, input) == ENOMEM ? fail_nomem(err) : 0;
    for (size_t i = 0; !rc && !clash && i < names.count; i++) {
        char *path = path_join(input, names.items[i]);
        rc = path ? 0 : fail_nomem(err);
        clash = path && !name_ends_with(path, ".gguf") && path_same_file(path, output);
        free(path);
    }
    os_names_free(&names);
    if (clash)
        return fail(err, TRIT_E_ARGUMENT, "%s: this is the input; name another file", output);
    return rc;
}

/* A named pipe is not even opened, since its other end would notice. */
bool outfile_starts_with(const char *path, struct span start)
{
    char head[256];
    struct os_info info;
    struct file file = {0};
    const size_t size = min_size(start.size, sizeof head);
    const bool same = !os_path_info(path, &info) && info.kind == OS_FILE &&
                      !file_open(&file, path, NULL) && !file_read_at(&file, 0, head, size, NULL) &&
                      !memcmp(head, start.data, size);
    file_close(&file);
    return same;
}
