// Sorts SORT_RUN entries of a row with a bitonic network, and keeps the first k.
// Workgroups: runs of entries, rows.
#version 450
#include "common.glsl"
TAKES(sort_params);
ARRAY(Entries, sort_entry, 8);

shared sort_entry entries[SORT_RUN];

bool precedes(sort_entry a, sort_entry b)
{
    return a.value > b.value || (a.value == b.value && a.column < b.column);
}

// What lies past the end sorts after every column.
sort_entry entry_at(uint row, uint i)
{
    float lowest = uintBitsToFloat(0xff800000u);
    if (i >= p.count)
        return sort_entry(lowest, 0xffffffffu);
    if (present(p.from))
        return Entries(p.from).at[row * p.count + i];
    float value = row_at(p.x, row).at[i];
    bool is_nan = (floatBitsToUint(value) & 0x7fffffffu) > 0x7f800000u;
    return sort_entry(is_nan ? lowest : value, i);
}

void order_pair(uint pair, uint size, uint gap)
{
    uint low = 2 * pair - (pair & (gap - 1));
    sort_entry a = entries[low], b = entries[low + gap];
    if (precedes(b, a) == ((low & size) == 0)) {
        entries[low] = b;
        entries[low + gap] = a;
    }
}

void main()
{
    uint row = gl_WorkGroupID.y;
    for (uint i = thread; i < SORT_RUN; i += THREADS)
        entries[i] = entry_at(row, gl_WorkGroupID.x * SORT_RUN + i);
    barrier();
    for (uint size = 2; size <= ROLLED_IN_SOFTWARE(SORT_RUN); size *= 2)
        for (uint gap = size / 2; gap > 0; gap /= 2) {
            order_pair(thread, size, gap);
            order_pair(thread + THREADS, size, gap);
            barrier();
        }
    if (thread < p.k)
        Entries(p.to).at[(row * gl_NumWorkGroups.x + gl_WorkGroupID.x) * p.k + thread] =
            entries[thread];
}
