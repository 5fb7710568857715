// Reductions. A work-item adds up a short slice of the terms, and `fold` adds up the slices in a
// tree. The order is fixed, so results repeat exactly, and rounding stays small in float.

typedef struct { ulong start, stop, step; } Slice;

// A slice has at most `run` terms. LANES neighbours interleave theirs, so that loads coalesce.
INLINE Slice slice_of(ulong number, ulong length, ulong run) {
    ulong lane = number % LANES, start = (number - lane) * run;
    ulong stop = min(start + LANES * run, length);
    Slice slice = {start + lane, stop, (stop - start + run - 1) / run};
    return slice;
}

#define FOR_EACH(i, slice) for (ulong i = slice.start; i < slice.stop; i += slice.step)

// Each row of the output is the sum of `run` rows of the input. All rows are `width` long.
__kernel void fold(
    RANGE, __global const real *input, ulong input_start, ulong num_rows, ulong run,
    ulong width, __global real *output, ulong output_start
) {
    ulong i = ITEM, row = i;
    if (i >= end_item) return;
    ulong k = take_digit(&row, width);
    Slice slice = slice_of(row, num_rows, run);
    real sum = 0;
    FOR_EACH(j, slice) sum += input[input_start + j * width + k];
    output[output_start + i] = sum;
}

// The probabilities of `count` outcomes from `first` on. `walks` holds the walk over the outcomes,
// then that over the other wires.
__kernel void marginal(
    RANGE, __global real *slices, ulong length, ulong run, __global const cplx *state,
    Table walks, ulong first, ulong count
) {
    ulong i = ITEM, number = i;
    if (i >= end_item) return;
    state += offset_on(walks, first + take_digit(&number, count));
    Slice slice = slice_of(number, length, run);
    real sum = 0;
    FOR_EACH(j, slice) {
        cplx amplitude = state[offset_on(after(walks), j)];
        sum += dot(amplitude, amplitude);
    }
    slices[i] = sum;
}

// The columns of `left` times the conjugates of those of `right`: the derivative with respect to
// a step's matrix. A work-item keeps a TILE x TILE corner of the result in registers.
__kernel void environment(
    RANGE, __global cplx *slices, ulong length, ulong run, __global const cplx *left,
    __global const cplx *right, Table tables, ulong site_start
) {
    ulong number = ITEM;
    if (number >= end_item) return;
    Site site = site_at(tables + site_start);
    ulong num_tiles = (site.dim + TILE - 1) / TILE;
    ulong top = TILE * take_digit(&number, num_tiles), side = TILE * take_digit(&number, num_tiles);
    cplx sums[TILE * TILE];
    #pragma unroll
    for (int k = 0; k < TILE * TILE; k++) sums[k] = ZERO;
    Slice slice = slice_of(number, length, run);
    FOR_EACH(j, slice) {
        ulong column = offset_on(site.columns, j);
        cplx a[TILE], b[TILE];
        #pragma unroll
        for (int k = 0; k < TILE; k++) {
            a[k] = top + k < site.dim ? left[column + site.rows[top + k]] : ZERO;
            b[k] = side + k < site.dim ? conjugate(right[column + site.rows[side + k]]) : ZERO;
        }
        #pragma unroll
        for (int k = 0; k < TILE * TILE; k++) sums[k] += times(a[k / TILE], b[k % TILE]);
    }
    #pragma unroll
    for (int k = 0; k < TILE * TILE; k++)
        if (top + k / TILE < site.dim && side + k % TILE < site.dim)
            slices[(number * site.dim + top + k / TILE) * site.dim + side + k % TILE] = sums[k];
}

// Element i of a term times the state. The term is its number of factors, its number of entries in
// a row, and where each factor is. A factor is its own number of entries in a row, where its
// entries start, and the walk from i to its row. `moves` says how far from i an entry reads.
INLINE cplx term_times_state(
    __global const cplx *state, ulong i, Table tables, Table term, __global const cplx *entries,
    __global const long *moves
) {
    cplx sum = ZERO;
    for (ulong choice = 0; choice < term[1]; choice++) {
        cplx weight = ONE;
        ulong source = i, rest = choice;
        for (ulong k = 0; k < term[0]; k++) {
            Table factor = tables + term[2 + k];
            ulong width = factor[0], row = offset_on(factor + 2, i);
            ulong at = factor[1] + row * width + take_digit(&rest, width);
            weight = times(weight, entries[at]);
            source += moves[at];
        }
        sum += times(weight, state[source]);
    }
    return sum;
}

// The expectation of `count` terms, which lie one after another. Unless `product` is null, they
// are also applied to the state and added to it; the first batch of terms overwrites it.
__kernel void observe(
    RANGE, __global real *slices, ulong length, ulong run, __global const cplx *state,
    Table tables, ulong terms_start, ulong count, __global const cplx *entries,
    __global const long *moves, __global cplx *product, ulong accumulate
) {
    if (ITEM >= end_item) return;
    Slice slice = slice_of(ITEM, length, run);
    real sum = 0;
    FOR_EACH(i, slice) {
        cplx element = ZERO;
        Table term = tables + terms_start;
        for (ulong k = 0; k < count; k++, term += 2 + term[0])
            element += term_times_state(state, i, tables, term, entries, moves);
        sum += dot(state[i], element);
        if (product) product[i] = accumulate ? product[i] + element : element;
    }
    slices[ITEM] = sum;
}
