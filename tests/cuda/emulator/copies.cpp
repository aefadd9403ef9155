/* Copies to shared memory. On a card one may land at any time up to its wait, so here it spoils its
 * target at once and fills it as late as it can. */
#include <cstring>

#include "block.h"
#include "settings.h"

namespace emulator
{

static thread_copies &own_copies()
{
    return running_block->copies[this_thread - running_block->threads];
}

void check_shared(const void *at, size_t bytes)
{
    const uintptr_t offset =
        reinterpret_cast<uintptr_t>(at) - reinterpret_cast<uintptr_t>(this_block.shared);
    const size_t size = running_block->work->shared_bytes;
    if (offset > size || bytes > size - offset)
        fail_kernel("%zu bytes at %td are not within the %zu of shared memory", bytes,
                    static_cast<ptrdiff_t>(offset), size);
}

void copy_start(void *to, const void *from)
{
    thread_copies &own = own_copies();
    pending_copy copy = {to, {}, own.groups};
    if ((reinterpret_cast<uintptr_t>(to) | reinterpret_cast<uintptr_t>(from)) % sizeof copy.bytes)
        fail_kernel("a copy to shared memory is misaligned");
    check_shared(to, sizeof copy.bytes);
    check_global(reinterpret_cast<uintptr_t>(from), sizeof copy.bytes);
    if (!copies_are_deferred) {
        memcpy(to, from, sizeof copy.bytes);
        return;
    }
    memcpy(copy.bytes, from, sizeof copy.bytes);
    memset(to, poison, sizeof copy.bytes);
    own.pending.push_back(copy);
}

void copy_commit()
{
    own_copies().groups++;
}

void copy_wait(uint32_t pending)
{
    thread_copies &own = own_copies();
    auto copy = own.pending.begin();
    for (; copy != own.pending.end() && own.groups - copy->group > pending; ++copy)
        memcpy(copy->to, copy->bytes, sizeof copy->bytes);
    own.pending.erase(own.pending.begin(), copy);
}

} // namespace emulator
