// Kernels that change the state in place.

__kernel void prepare_zero(RANGE, __global cplx *state) {
    ulong i = ITEM;
    if (i < end_item) state[i] = i ? ZERO : ONE;
}

// `outcomes` is the walk that takes an amplitude's index to its outcome.
__kernel void collapse(RANGE, __global cplx *state, Table outcomes, ulong kept, real scale) {
    ulong i = ITEM;
    if (i < end_item) state[i] = offset_on(outcomes, i) == kept ? state[i] * scale : ZERO;
}

INLINE cplx entry(__global const cplx *matrix, ulong dim, ulong row, ulong column, bool adjoint) {
    return adjoint ? conjugate(matrix[column * dim + row]) : matrix[row * dim + column];
}

// A sparse matrix moves one amplitude for each k, and its adjoint moves that one back.
INLINE ulong moved_from(Site site, ulong k, bool adjoint) {
    return site.is_sparse && !adjoint ? site.sources[k] : k;
}

INLINE ulong moved_to(Site site, ulong k, bool adjoint) {
    return site.is_sparse && adjoint ? site.sources[k] : k;
}

INLINE cplx phase(__global const cplx *matrix, Site site, ulong k, bool adjoint) {
    cplx value = matrix[k * site.dim + site.sources[k]];
    return adjoint ? conjugate(value) : value;
}

// `most` is a constant, no less than site.dim: the loops unroll, and `old` stays in registers.
INLINE void apply_to_column(
    __global cplx *column, Site site, __global const cplx *matrix, bool adjoint, cplx *old, int most
) {
    #pragma unroll
    for (int k = 0; k < most; k++)
        old[k] = k < site.dim ? column[site.rows[moved_from(site, k, adjoint)]] : ZERO;
    if (site.is_sparse) {
        #pragma unroll
        for (int k = 0; k < most; k++)
            if (k < site.dim)
                column[site.rows[moved_to(site, k, adjoint)]] =
                    times(phase(matrix, site, k, adjoint), old[k]);
        return;
    }
    for (ulong row = 0; row < site.dim; row++) {
        cplx sum = ZERO;
        #pragma unroll
        for (int k = 0; k < most; k++)
            if (k < site.dim) sum += times(entry(matrix, site.dim, row, k, adjoint), old[k]);
        column[site.rows[row]] = sum;
    }
}

// One work-item for each column.
#define APPLY_UP_TO(most)                                                                    \
    __kernel void apply_##most(                                                              \
        RANGE, __global cplx *restrict state, Table tables, ulong site_start,                \
        __global const cplx *matrices, ulong matrix_start, ulong adjoint                     \
    ) {                                                                                      \
        if (ITEM >= end_item) return;                                                        \
        Site site = site_at(tables + site_start);                                            \
        __global cplx *column = state + offset_on(site.columns, ITEM);                       \
        cplx old[most];                                                                      \
        apply_to_column(column, site, matrices + matrix_start, adjoint, old, most);          \
    }

APPLY_UP_TO(2)
APPLY_UP_TO(4)
APPLY_UP_TO(16)

// A larger matrix takes two kernels, with one work-item for each amplitude. This one copies a
// batch of columns aside, starting from column `first`...
__kernel void copy_columns(
    RANGE, __global const cplx *state, Table tables, ulong site_start, ulong adjoint,
    ulong first, __global cplx *old
) {
    ulong i = ITEM, column = i;
    if (i >= end_item) return;
    Site site = site_at(tables + site_start);
    ulong k = take_digit(&column, site.dim);
    state += offset_on(site.columns, first + column);
    old[i] = state[site.rows[moved_from(site, k, adjoint)]];
}

// ...and this one writes the matrix times them back.
__kernel void apply_to_copies(
    RANGE, __global cplx *state, Table tables, ulong site_start,
    __global const cplx *matrices, ulong matrix_start, ulong adjoint, ulong first,
    __global const cplx *old
) {
    ulong i = ITEM, column = i;
    if (i >= end_item) return;
    Site site = site_at(tables + site_start);
    __global const cplx *matrix = matrices + matrix_start;
    ulong row = take_digit(&column, site.dim);
    cplx sum = ZERO;
    if (site.is_sparse)
        sum = times(phase(matrix, site, row, adjoint), old[i]);
    else
        for (ulong k = 0; k < site.dim; k++)
            sum += times(entry(matrix, site.dim, row, k, adjoint), old[column * site.dim + k]);
    state[offset_on(site.columns, first + column) + site.rows[moved_to(site, row, adjoint)]] = sum;
}
