// What the attention kernels share: the layout of a page, and of the partial results.
//
// A head's part of a page holds its keys and then its values. Each is codes, in chunks of eight
// channels, and then for the quantised types the scales, as [block of 32 channels][token]. Keys
// are [chunk][token] and values [token][chunk], which is how neighbouring threads read them.
TAKES(attention_params);
CONSTANT_ARRAY(Segments, segment_params, 8);

uint chunk_words(uint type)
{
    return type == KV_F16 ? 4 : type == KV_Q8 ? 2 : 1;
}

device_address keys_at(segment_params s, uint position, uint kv_head)
{
    device_address page = InWords2(s.pages).at[position / PAGE_TOKENS - s.first_page];
    return advance(page, p.layer_offset + kv_head * p.head_bytes);
}

device_address scales_at(uint type, device_address codes, uint dim)
{
    return advance(codes, PAGE_TOKENS * dim / 2 * chunk_words(type));
}

uint query_column(uint head)
{
    return head * p.dim * (1 + p.gated);
}

// A query's softmax over some positions: the weighted sum of values, the top score, the sum of the
// weights. Place 0 holds the waves merged so far, and the others the spans of this wave.
Floats partial_at(uint place, uint ordinal, uint head)
{
    return Floats(advance(p.partials, 4 * (p.dim + 2) * ((place * p.n_rows + ordinal) * p.heads + head)));
}

// Returns what it stored.
float store_output(uint row, uint head, uint channel, float value)
{
    precise float y = value;
    if (p.gated != 0)
        y *= sigmoid(row_at(p.q, row).at[query_column(head) + p.dim + channel]);
    row_at(p.y, row).at[head * p.dim + channel] = y;
    return y;
}
