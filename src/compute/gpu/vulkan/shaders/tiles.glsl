// The tiled product's operands in shared memory, and the sums of one slab. A thread sums four rows
// for four tokens, which are this far apart, so that neighbours read neighbouring words.
const uint APART = TILED_SIDE / 4;
const uint WEIGHTS = 0, INPUTS = 1;

#ifdef MATRICES

// Cooperative matrices need each row's 128 bytes in one piece. The padding spreads the rows over
// the banks. Once the operands have been read, the sums take their place.
const uint OPERAND_PITCH = 32 + 4, SUM_PITCH = TILED_SIDE + 4;
shared uint board[2 * TILED_SIDE * OPERAND_PITCH];

uint operand_at(uint side, uint row)
{
    return (side * TILED_SIDE + row) * OPERAND_PITCH;
}

void put_operand(uint side, uint row, uint i, uvec4 value)
{
    [[unroll]] for (uint j = 0; j < 4; j++)
        board[operand_at(side, row) + 4 * i + j] = value[j];
}

uvec4 get_operand(uint side, uint row, uint i)
{
    uint at = operand_at(side, row) + 4 * i;
    return uvec4(board[at], board[at + 1], board[at + 2], board[at + 3]);
}

// The device multiplies M tokens by N rows over K columns at a time.
layout(constant_id = 5) const uint M = 16;
layout(constant_id = 6) const uint N = 16;
layout(constant_id = 7) const uint K = 32;
const uint ACROSS = TILED_SIDE / N, PER_SUBGROUP = TILED_SIDE / M * ACROSS * SUBGROUP / THREADS;
#define Inputs coopmat<int8_t, gl_ScopeSubgroup, M, K, gl_MatrixUseA>
#define Weights coopmat<int8_t, gl_ScopeSubgroup, K, N, gl_MatrixUseB>
#define Sums coopmat<int32_t, gl_ScopeSubgroup, M, N, gl_MatrixUseAccumulator>

// The first token and the first row of one of this subgroup's matrices.
uvec2 corner_of(uint matrix)
{
    uint number = gl_SubgroupID * PER_SUBGROUP + matrix;
    return uvec2(number / ACROSS * M, number % ACROSS * N);
}

// Which thread holds which element of a matrix is the driver's secret, so the sums pass through
// shared memory to the threads that scale them.
void sum_by_matrices(out ivec4 sums[4])
{
    Sums matrices[PER_SUBGROUP];
    [[unroll]] for (uint i = 0; i < PER_SUBGROUP; i++)
        matrices[i] = Sums(0);
    [[unroll]] for (uint word = 0; word < ROLLED_IN_SOFTWARE(32); word += K / 4)
        [[unroll]] for (uint i = 0; i < PER_SUBGROUP; i++) {
            Inputs x;
            Weights w;
            coopMatLoad(x, board, operand_at(INPUTS, corner_of(i).x) + word, OPERAND_PITCH,
                        gl_CooperativeMatrixLayoutRowMajor);
            coopMatLoad(w, board, operand_at(WEIGHTS, corner_of(i).y) + word, OPERAND_PITCH,
                        gl_CooperativeMatrixLayoutColumnMajor);
            matrices[i] = coopMatMulAdd(x, w, matrices[i]);
        }
    barrier();
    [[unroll]] for (uint i = 0; i < PER_SUBGROUP; i++)
        coopMatStore(matrices[i], board, corner_of(i).x * SUM_PITCH + corner_of(i).y, SUM_PITCH,
                     gl_CooperativeMatrixLayoutRowMajor);
    barrier();
    [[unroll]] for (uint t = 0; t < 4; t++)
        [[unroll]] for (uint r = 0; r < 4; r++)
            sums[t][r] = int(board[(thread / APART + t * APART) * SUM_PITCH + thread % APART + r * APART]);
}

#else

// The threads that store one token's inputs would meet in one bank, but for the padding.
shared uvec4 operands[2][8][TILED_SIDE + 1];

void put_operand(uint side, uint row, uint i, uvec4 value)
{
    operands[side][i][row] = value;
}

uvec4 get_operand(uint side, uint row, uint i)
{
    return operands[side][i][row];
}

#endif

// Gives sums[token][row]. Every thread must call it.
void sum_tiles(uint kind, out ivec4 sums[4])
{
#ifdef MATRICES
    if (kind <= SLAB_TRITS) {
        sum_by_matrices(sums);
        return;
    }
#endif
    sums = ivec4[](ivec4(0), ivec4(0), ivec4(0), ivec4(0));
    [[dont_unroll]] for (uint i = 0; i < operand_count(kind); i++) {
        uvec4 w[4];
        [[unroll]] for (uint r = 0; r < 4; r++)
            w[r] = get_operand(WEIGHTS, thread % APART + r * APART, i);
        [[unroll]] for (uint t = 0; t < 4; t++) {
            uvec4 x = get_operand(INPUTS, thread / APART + t * APART, i);
            [[unroll]] for (uint r = 0; r < 4; r++)
                sums[t][r] = multiply_add(kind, sums[t][r], w[r], x);
        }
    }
}
