/* Derived datatypes in messages between two ranks, and the calls around them. */
#include <complex.h>
#include <float.h>
#include <stddef.h>

#include "cases.h"

static MPI_Datatype committed(MPI_Datatype type) {
    MPI_Type_commit(&type);
    return type;
}

/* Ways to place ints in an array that has room for SPREAD times as many. */
enum layout { DENSE, COLUMN, BACKWARDS, RAGGED, TRANSPOSED, BOX, LAYOUTS };
enum { SPREAD = 3, WIDTH = 6, UNTOUCHED = -1 };

static int place(enum layout layout, int i, int count) {
    int row = i / WIDTH, column = i % WIDTH;
    switch (layout) {
    case COLUMN: return SPREAD * i;
    case BACKWARDS: return 2 * (count - 1 - i);
    case RAGGED: return i + i / 5 + i / 7;
    case TRANSPOSED: return column * (count / WIDTH) + row;
    case BOX: return (row + 1) * (WIDTH + 3) + column + 2;
    default: return i;
    }
}

static MPI_Datatype describe(enum layout layout, int count) {
    int rows = count / WIDTH;
    MPI_Datatype type, part;
    if (layout == DENSE) {
        MPI_Type_contiguous(count, MPI_INT, &type);
    } else if (layout == COLUMN) {
        MPI_Type_vector(count, 1, SPREAD, MPI_INT, &type);
    } else if (layout == TRANSPOSED) {
        MPI_Type_vector(WIDTH, 1, rows, MPI_INT, &part);
        MPI_Type_create_hvector(rows, 1, sizeof(int), part, &type);
        MPI_Type_free(&part);
    } else if (layout == BOX) {
        MPI_Type_create_subarray(2, (int[]){rows + 1, WIDTH + 3}, (int[]){rows, WIDTH},
                                 (int[]){1, 2}, MPI_ORDER_C, MPI_INT, &type);
    } else {
        int *places = malloc(count * sizeof *places);
        for (int i = 0; i < count; i++) places[i] = place(layout, i, count);
        MPI_Type_create_indexed_block(count, 1, places, MPI_INT, &type);
        free(places);
    }
    return committed(type);
}

/* An array with the numbers below `filled` in their places. */
static int *array(enum layout layout, int count, int filled) {
    int *ints = malloc(SPREAD * count * sizeof *ints);
    for (int i = 0; i < SPREAD * count; i++) ints[i] = UNTOUCHED;
    for (int i = 0; i < filled; i++) ints[place(layout, i, count)] = i;
    return ints;
}

/* Sends `sent` ints to a receive for `room`. Both ranks free their type while it is in use. */
static void transfer(enum layout from, int sent, enum layout to, int room) {
    enum layout mine = rank == 0 ? from : to;
    int count = rank == 0 ? sent : room, arrived = sent < room ? sent : room, elements, whole;
    int *ints = array(mine, count, rank == 0 ? sent : 0);
    MPI_Datatype type = describe(mine, count);
    MPI_Request request;
    MPI_Status status;
    if (rank == 0) MPI_Isend(ints, 1, type, 1, 0, WORLD, &request);
    else MPI_Irecv(ints, 1, type, 0, 0, WORLD, &request);
    MPI_Type_free(&type);
    type = describe(RAGGED, count);
    int result = MPI_Wait(&request, &status);
    if (rank == 1) {
        int *expected = array(to, room, arrived);
        CHECK(result == (sent > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
        CHECK(memcmp(ints, expected, SPREAD * room * sizeof *ints) == 0);
        MPI_Get_elements(&status, type, &elements);
        MPI_Get_count(&status, type, &whole);
        CHECK(sent > room || (elements == sent && whole == (sent == room ? 1 : MPI_UNDEFINED)));
        free(expected);
    }
    MPI_Type_free(&type);
    free(ints);
}

static void layouts_may_differ(void) {
    for (int count = WIDTH; count < 10000; count *= 35)
        for (enum layout from = 0; from < LAYOUTS; from++)
            for (enum layout to = 0; to < LAYOUTS; to++) transfer(from, count, to, count);
    for (enum layout from = 0; from < LAYOUTS; from++)
        transfer(from, 150000, (from + 1) % LAYOUTS, 150000);
}

static void lengths_may_differ(void) {
    for (int count = WIDTH; count < 100000; count *= 101) {
        transfer(COLUMN, count, BOX, 2 * count);
        transfer(COLUMN, 2 * count, BOX, count);
        transfer(DENSE, 2 * count, TRANSPOSED, count);
    }
}

/* A record packs into 11 bytes, so fragments end inside its fields. The receiver keeps an array
 * for each field, and names them by their absolute addresses. */
static void fragments_split_values(void) {
    enum { COUNT = 30000, FIELDS = 3 };
    static struct record { char c; double d; short s; } records[COUNT];
    static char cs[COUNT];
    static double ds[COUNT];
    static short ss[COUNT];
    static int ones[COUNT * FIELDS];
    static MPI_Aint at[COUNT * FIELDS] = {
        offsetof(struct record, c), offsetof(struct record, d), offsetof(struct record, s)};
    static MPI_Datatype types[COUNT * FIELDS];
    MPI_Datatype type;
    for (int i = 0; i < COUNT * FIELDS; i++) {
        void *field = (void *[]){cs + i / FIELDS, ds + i / FIELDS, ss + i / FIELDS}[i % FIELDS];
        if (rank == 1) MPI_Get_address(field, &at[i]);
        types[i] = (MPI_Datatype[]){MPI_CHAR, MPI_DOUBLE, MPI_SHORT}[i % FIELDS];
        ones[i] = 1;
    }
    MPI_Type_create_struct(rank == 0 ? FIELDS : COUNT * FIELDS, ones, at, types, &type);
    if (rank == 0) {
        for (int i = 0; i < COUNT; i++) records[i] = (struct record){i % 100, i / 3.0, -i};
        MPI_Send(records, COUNT, committed(type), 1, 0, WORLD);
    } else {
        MPI_Recv(MPI_BOTTOM, 1, committed(type), 0, 0, WORLD, IGNORE);
        for (int i = 0; i < COUNT; i++) CHECK(cs[i] == i % 100 && ds[i] == i / 3.0 && ss[i] == -i);
    }
    MPI_Type_free(&type);
}

/* Appends decimal digits, which shows the order of the operands. */
static void append(void *in, void *inout, int *count, MPI_Datatype *type) {
    int size = 0, *left = in, *right = inout;
    CHECK(MPI_Type_size(*type, &size) == MPI_SUCCESS && size == 2 * sizeof(int));
    for (int i = 0; i < 2 * *count; i++) right[i] += 10 * left[i];
}

static void a_reduction_outlives_its_handles(void) {
    int digits[2] = {1 + rank, 3 + rank}, numbers[2];
    MPI_Datatype pair = describe(DENSE, 2);
    MPI_Request request;
    MPI_Op op;
    MPI_Op_create(append, 0, &op);
    MPI_Iallreduce(digits, numbers, 1, pair, op, WORLD, &request);
    MPI_Type_free(&pair);
    MPI_Op_free(&op);
    MPI_Wait(&request, IGNORE);
    CHECK(numbers[0] == 12 && numbers[1] == 34);
}

static void long_doubles_are_those_of_c(void) {
#ifdef __x86_64__
    long double tiny = LDBL_EPSILON, sum = 1;
    long double complex factor = 1 + tiny + 2 * I, product = 3 - I;
    struct { long double value; int index; } larger = {1 + tiny, 7}, best = {1, 2};
    MPI_Reduce_local(&tiny, &sum, 1, MPI_LONG_DOUBLE, MPI_SUM);
    MPI_Reduce_local(&factor, &product, 1, MPI_C_LONG_DOUBLE_COMPLEX, MPI_PROD);
    MPI_Reduce_local(&larger, &best, 1, MPI_LONG_DOUBLE_INT, MPI_MAXLOC);
    CHECK(sum == 1 + tiny && product == factor * (3 - I) && best.value == sum && best.index == 7);
#endif
}

static void a_large_type_tells_its_contents(void) {
    MPI_Count blocks = (MPI_Count)1 << 33, size, lens[4], counts[3];
    MPI_Datatype inner = describe(COLUMN, 2), type, part;
    int combiner, narrow;
    MPI_Type_vector_c(blocks, 2, -5, inner, &type);
    MPI_Type_free(&inner);
    MPI_Type_size(type, &narrow);
    MPI_Type_size_c(type, &size);
    CHECK(narrow == MPI_UNDEFINED && size == blocks * 16);
    MPI_Type_get_envelope_c(type, &lens[0], &lens[1], &lens[2], &lens[3], &combiner);
    CHECK(combiner == MPI_COMBINER_VECTOR && !lens[0] && !lens[1] && lens[2] == 3 && lens[3] == 1);
    MPI_Type_get_contents_c(type, 0, 0, 3, 1, NULL, NULL, counts, &part);
    MPI_Type_free(&type);
    MPI_Type_size(part, &narrow);
    CHECK(counts[0] == blocks && counts[1] == 2 && counts[2] == -5 && narrow == 8);
    CHECK(MPI_Type_free(&part) == MPI_SUCCESS);
}

static void mistakes_are_errors(void) {
    int ints[4] = {0}, position = 0, depth = 0, result;
    char packed[7];
    MPI_Datatype type, stale, predefined = MPI_INT;
    FAILS(MPI_ERR_COUNT, MPI_Type_contiguous(-1, MPI_INT, &type));
    FAILS(MPI_ERR_ARG, MPI_Type_vector(1, -1, 1, MPI_INT, &type));
    FAILS(MPI_ERR_COUNT, MPI_Type_contiguous_c((MPI_Count)1 << 62, MPI_INT, &type));
    CHECK(MPI_Type_free(&predefined) == MPI_ERR_TYPE && predefined == MPI_INT);
    FAILS(MPI_ERR_OP, MPI_Reduce_local(ints, ints + 2, 1, MPI_FLOAT, MPI_BOR));
    FAILS(MPI_ERR_TRUNCATE, MPI_Pack(ints, 2, MPI_INT, packed, 7, &position, MPI_COMM_SELF));
    FAILS(MPI_ERR_TRUNCATE, MPI_Unpack(packed, 7, &position, ints, 2, MPI_INT, MPI_COMM_SELF));
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, 0, 0, MPI_COMM_SELF));
    MPI_Type_contiguous(2, MPI_INT, &type);
    FAILS(MPI_ERR_TYPE, MPI_Send(ints, 1, type, 0, 0, MPI_COMM_SELF));
    do {
        stale = type;
        result = MPI_Type_dup(stale, &type);
        MPI_Type_free(&(MPI_Datatype){stale});
    } while (result == MPI_SUCCESS && ++depth < 10000);
    CHECK(result == MPI_ERR_TYPE && depth == 511);
    FAILS(MPI_ERR_TYPE, MPI_Type_commit(&stale));
}

static MPI_Datatype column(int count, int stride, MPI_Datatype of) {
    MPI_Datatype type;
    OK(MPI_Type_vector(count, 1, stride, of, &type));
    return committed(type);
}

static void is_refused(MPI_Datatype stale) {
    MPI_Datatype made;
    int ints[16] = {0};
    FAILS(MPI_ERR_TYPE, MPI_Send(ints, 1, stale, MPI_PROC_NULL, 0, WORLD));
    FAILS(MPI_ERR_TYPE, MPI_Type_create_struct(1, (int[]){1}, (MPI_Aint[]){0}, &stale, &made));
    FAILS(MPI_ERR_TYPE, MPI_Type_free(&stale));
}

static void a_freed_handle_is_reissued_only_for_the_same_type(void) {
    const struct {
        int count, stride;
        MPI_Datatype of;
    } others[] = {{3, 2, MPI_INT}, {2, 3, MPI_INT}, {2, -2, MPI_INT}, {2, 2, MPI_FLOAT}};
    for (int i = 0; i < LENGTH(others); i++) {
        MPI_Datatype type = column(2, 2, MPI_INT), stale = type;
        OK(MPI_Type_free(&type));
        is_refused(stale);
        type = column(others[i].count, others[i].stride, others[i].of);
        is_refused(stale);
        OK(MPI_Type_free(&type));
        type = column(2, 2, MPI_INT);
        is_refused(stale);
        stale = type;
        OK(MPI_Type_free(&type));
        OK(MPI_Type_create_indexed_block(2, 1, (int[]){0, 2}, MPI_INT, &type));
        CHECK(type == stale);
        OK(MPI_Type_free(&type));
        is_refused(stale);
    }
}

MAIN(CASE(layouts_may_differ), CASE(lengths_may_differ), CASE(fragments_split_values),
     CASE(a_reduction_outlives_its_handles), CASE(long_doubles_are_those_of_c),
     CASE(a_large_type_tells_its_contents), CASE(mistakes_are_errors),
     CASE(a_freed_handle_is_reissued_only_for_the_same_type))
