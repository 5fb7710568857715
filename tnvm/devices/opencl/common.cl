// What every kernel shares. The host defines LANES, TILE and, for complex128, DOUBLE.
//
// Indices are 64-bit. No kernel has a barrier or local memory, so any work-group size will do.
// The global size is rounded up to whole groups, so each kernel first checks that it has work.

#ifdef DOUBLE
#pragma OPENCL EXTENSION cl_khr_fp64 : enable
typedef double real;
typedef double2 cplx;
#else
typedef float real;
typedef float2 cplx;
#endif

typedef __global const ulong *Table;

// A long range takes several launches, each of the items from `first_item` up to `end_item`.
// A global offset would not do, since it may be held in 32 bits too.
#define RANGE ulong first_item, ulong end_item
#define ITEM (first_item + get_global_id(0))

#define ZERO ((cplx)(0, 0))
#define ONE ((cplx)(1, 0))
#define INLINE static inline __attribute__((always_inline))

INLINE cplx times(cplx a, cplx b) { return (cplx)(a.x * b.x - a.y * b.y, a.x * b.y + a.y * b.x); }

INLINE cplx conjugate(cplx a) { return (cplx)(a.x, -a.y); }

// Returns a number's lowest digit and removes it. Qubits need no division.
INLINE ulong take_digit(ulong *number, ulong radix) {
    ulong whole = *number;
    *number = radix & (radix - 1) ? whole / radix : whole >> popcount(radix - 1);
    return whole - *number * radix;
}

// A walk is a count of axes, then the extent and the stride of each, the fastest first.
INLINE ulong offset_on(Table walk, ulong position) {
    ulong offset = 0;
    for (ulong axis = 0; axis < walk[0]; axis++)
        offset += take_digit(&position, walk[1 + 2 * axis]) * walk[2 + 2 * axis];
    return offset;
}

INLINE Table after(Table walk) { return walk + 1 + 2 * walk[0]; }

// Where a matrix meets the state. A column is the `dim` amplitudes that the matrix mixes.
typedef struct {
    ulong dim, num_columns;
    bool is_sparse;  // diagonal, or a permutation with phases
    Table rows;      // the offset of each amplitude within a column
    Table sources;   // if sparse, where the one entry of each row of the matrix is
    Table columns;   // the walk over the starts of the columns
} Site;

INLINE Site site_at(Table table) {
    ulong dim = table[0];
    Site site = {dim, table[1], table[2] != 0, table + 3, table + 3 + dim, table + 3 + 2 * dim};
    return site;
}
