/* Who owns a file, and who may open it. */
#include "base/os/windows/win32.h"

enum { DESCRIPTOR_BYTES = 4096 };

/* Copies the user, or the owner that new files get, which for an administrator is their group. */
static int token_id(PSID out, TOKEN_INFORMATION_CLASS kind)
{
    union {
        PSID id; /* Both answers start with this. */
        char room[sizeof(TOKEN_USER) + SECURITY_MAX_SID_SIZE];
    } answer;
    DWORD size;
    return cause_of(
        GetTokenInformation(GetCurrentProcessToken(), kind, &answer, sizeof answer, &size) &&
        CopySid(SECURITY_MAX_SID_SIZE, out, answer.id));
}

/* The list is protected, so that it inherits nothing from the folder around it. */
int privacy_init(struct privacy *p, bool folder)
{
    p->attributes = (SECURITY_ATTRIBUTES){sizeof p->attributes, &p->descriptor, FALSE};
    const int cause = token_id(p->user, TokenUser);
    if (cause)
        return cause;
    ACL *list = (ACL *)p->list;
    const DWORD inherited = folder ? OBJECT_INHERIT_ACE | CONTAINER_INHERIT_ACE : 0;
    return cause_of(
        InitializeAcl(list, sizeof p->list, ACL_REVISION) &&
        AddAccessAllowedAceEx(list, ACL_REVISION, inherited, FILE_ALL_ACCESS, p->user) &&
        InitializeSecurityDescriptor(&p->descriptor, SECURITY_DESCRIPTOR_REVISION) &&
        SetSecurityDescriptorOwner(&p->descriptor, p->user, FALSE) &&
        SetSecurityDescriptorDacl(&p->descriptor, TRUE, list, FALSE) &&
        SetSecurityDescriptorControl(&p->descriptor, SE_DACL_PROTECTED, SE_DACL_PROTECTED));
}

static bool token_has(TOKEN_INFORMATION_CLASS kind, PSID id)
{
    DWORD own[SECURITY_MAX_SID_SIZE / sizeof(DWORD)];
    return !token_id(own, kind) && EqualSid(own, id);
}

/* On a disk without owners, such as a memory stick, a file belongs to everyone. */
bool is_mine(HANDLE file)
{
    DWORD descriptor[DESCRIPTOR_BYTES / sizeof(DWORD)], size;
    if (!GetKernelObjectSecurity(file, OWNER_SECURITY_INFORMATION, descriptor, sizeof descriptor,
                                 &size))
        return cause_of(FALSE) == ENOTSUP;
    PSID owner = NULL;
    BOOL by_default;
    GetSecurityDescriptorOwner(descriptor, &owner, &by_default);
    return !owner || IsWellKnownSid(owner, WinWorldSid) || token_has(TokenUser, owner) ||
           token_has(TokenOwner, owner);
}

void copy_permissions(HANDLE file, const char *model)
{
    HANDLE from;
    DWORD descriptor[DESCRIPTOR_BYTES / sizeof(DWORD)], size;
    if (open_handle(&from, model, (struct opening){.access = READ_CONTROL}))
        return;
    if (GetKernelObjectSecurity(from, DACL_SECURITY_INFORMATION, descriptor, sizeof descriptor,
                                &size))
        SetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, descriptor);
    CloseHandle(from);
}

int os_make_private(const char *path)
{
    struct os_info info;
    struct privacy privacy;
    HANDLE file;
    int cause = os_path_info(path, &info);
    if (!cause)
        cause = privacy_init(&privacy, info.kind == OS_FOLDER);
    if (!cause)
        cause = open_handle(&file, path,
                            (struct opening){.access = READ_CONTROL | WRITE_DAC,
                                             .flags = FILE_FLAG_BACKUP_SEMANTICS});
    if (cause)
        return cause;
    cause = cause_of(SetKernelObjectSecurity(file, DACL_SECURITY_INFORMATION, &privacy.descriptor));
    CloseHandle(file);
    return cause;
}
