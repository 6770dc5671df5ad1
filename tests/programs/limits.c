/* Two ranks. Sizes and numbers that smaller limits would refuse. */
#include "cases.h"
#include <limits.h>

static void a_message_past_4_gib(void) {
    const MPI_Count size = (1LL << 32) + 4099, step = 1000003;
    unsigned char *data = calloc(size, 1);
    MPI_Status status;
    MPI_Count count;
    CHECK(data);
    if (rank == 0) {
        for (MPI_Count i = size - 1; i >= 0; i -= step) data[i] = 1 + i % 251;
        OK(MPI_Send_c(data, size, MPI_BYTE, peer, 0, WORLD));
    } else {
        OK(MPI_Recv_c(data, size, MPI_BYTE, peer, 0, WORLD, &status));
        OK(MPI_Get_count_c(&status, MPI_BYTE, &count));
        CHECK(count == size && count_of(&status, MPI_BYTE) == MPI_UNDEFINED);
        for (MPI_Count i = size - 1; i > 0; i -= step) CHECK(data[i] == 1 + i % 251 && !data[i - 1]);
    }
    free(data);
}

/* The sender's blocks overlap, so it needs little memory. */
static void a_scattered_message_past_4_gib(void) {
    enum { BLOCK = 1000003, BLOCKS = 4297 };
    unsigned char *data = malloc(rank == 0 ? BLOCK + BLOCKS : (BLOCK + 1LL) * BLOCKS);
    MPI_Datatype type;
    CHECK(data);
    OK(MPI_Type_vector(BLOCKS, BLOCK, rank == 0 ? 1 : BLOCK + 1, MPI_BYTE, &type));
    OK(MPI_Type_commit(&type));
    if (rank == 0) {
        for (int i = 0; i < BLOCK + BLOCKS; i++) data[i] = i % 251;
        OK(MPI_Send(data, 1, type, peer, 0, WORLD));
    } else {
        OK(MPI_Recv(data, 1, type, peer, 0, WORLD, IGNORE));
        for (long block = 0; block < BLOCKS; block++)
            for (int i = BLOCK - 1; i >= 0; i -= 50021)
                CHECK(data[block * (BLOCK + 1) + i] == (block + i) % 251);
    }
    OK(MPI_Type_free(&type));
    free(data);
}

static void the_largest_tag(void) {
    int *bound, flag, word;
    MPI_Status status;
    OK(MPI_Comm_get_attr(WORLD, MPI_TAG_UB, &bound, &flag));
    CHECK(flag && *bound == INT_MAX);
    OK(MPI_Sendrecv(&rank, 1, MPI_INT, peer, INT_MAX, &word, 1, MPI_INT, peer, MPI_ANY_TAG, WORLD,
                    &status));
    CHECK(word == peer && status.MPI_TAG == INT_MAX);
}

static void many_communicators(void) {
    enum { COUNT = 100000, STEP = 97 };
    static MPI_Comm comms[COUNT];
    static MPI_Request requests[COUNT];
    static int numbers[COUNT];
    int sent = 0, word;
    for (int i = 0; i < COUNT; i++) OK(MPI_Comm_dup(WORLD, &comms[i]));
    for (int i = 0; i < COUNT; i += STEP) {
        numbers[i] = i;
        OK(MPI_Isend(&numbers[i], 1, MPI_INT, peer, 0, comms[i], &requests[sent++]));
    }
    for (int i = (sent - 1) * STEP; i >= 0; i -= STEP) {
        OK(MPI_Recv(&word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], IGNORE));
        CHECK(word == i);
    }
    OK(MPI_Waitall(sent, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < COUNT; i++) OK(MPI_Comm_free(&comms[i]));
}

/* First the receives are all pending, and then the sends. They match in the opposite order. */
static void a_million_requests(void) {
    enum { COUNT = 1000000 };
    static MPI_Request requests[COUNT];
    static int words[COUNT];
    for (int first = 1; first >= 0; first--) {
        if (rank != first) OK(MPI_Barrier(WORLD));
        for (int i = 0; i < COUNT; i++) {
            words[i] = rank == 0 ? i : -1;
            if (rank == 0) OK(MPI_Isend(&words[i], 1, MPI_INT, peer, i, WORLD, &requests[i]));
            else OK(MPI_Irecv(&words[i], 1, MPI_INT, peer, COUNT - 1 - i, WORLD, &requests[i]));
        }
        if (rank == first) OK(MPI_Barrier(WORLD));
        OK(MPI_Waitall(COUNT, requests, MPI_STATUSES_IGNORE));
        for (int i = 0; rank == 1 && i < COUNT; i++) CHECK(words[i] == COUNT - 1 - i);
    }
}

static void objects_freed_while_in_use(void) {
    enum { COUNT = 100000 };
    static int out[COUNT][2], in[COUNT][2];
    MPI_Comm comm;
    MPI_Datatype column;
    MPI_Request receive, send;
    for (int i = 0; i < COUNT; i++) out[i][0] = out[i][1] = i;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Type_vector(COUNT, 1, 2, MPI_INT, &column));
    OK(MPI_Type_commit(&column));
    OK(MPI_Recv_init(in, 1, column, peer, 0, comm, &receive));
    OK(MPI_Isend(out, 1, column, peer, 0, comm, &send));
    OK(MPI_Request_free(&send));
    OK(MPI_Type_free(&column));
    OK(MPI_Comm_free(&comm));
    OK(MPI_Start(&receive));
    OK(MPI_Wait(&receive, IGNORE));
    OK(MPI_Request_free(&receive));
    for (int i = 0; i < COUNT; i++) CHECK(in[i][0] == i && in[i][1] == 0);
}

MAIN(CASE(a_message_past_4_gib), CASE(a_scattered_message_past_4_gib), CASE(the_largest_tag),
     CASE(many_communicators), CASE(a_million_requests), CASE(objects_freed_while_in_use))
