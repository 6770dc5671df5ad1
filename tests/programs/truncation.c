/* Two ranks. A receive buffer that is too short, at sizes that reach every protocol. */
#include "cases.h"

enum { GUARD = 8192, UNTOUCHED = 0xEE, PIECE = 4 };
static const int SIZES[] = {8, 48, 1000, 5000, 40000, 300000, 2500000};

/* The bytes lie in pieces, and a strided layout leaves a gap after each. */
static size_t place(size_t byte, int strided) {
    return strided ? byte / PIECE * 2 * PIECE + byte % PIECE : byte;
}

static MPI_Datatype piece_type(int strided) {
    MPI_Datatype piece, spaced;
    OK(MPI_Type_contiguous(PIECE, MPI_BYTE, &piece));
    OK(MPI_Type_create_resized(piece, 0, place(PIECE, strided), &spaced));
    OK(MPI_Type_commit(&spaced));
    OK(MPI_Type_free(&piece));
    return spaced;
}

static void send_too_much(int size, int strided, int synchronous, int early) {
    unsigned char *data = calloc(2, size);
    MPI_Datatype type = piece_type(strided);
    MPI_Request request;
    for (int i = 0; i < size; i++) data[place(i, strided)] = i % 199;
    if (!early) OK(MPI_Recv(NULL, 0, MPI_BYTE, peer, 0, WORLD, IGNORE));
    OK((synchronous ? MPI_Issend : MPI_Isend)(data, size / PIECE, type, peer, 1, WORLD, &request));
    OK(MPI_Send(&size, 1, MPI_INT, peer, 1, WORLD));
    OK(MPI_Wait(&request, IGNORE));
    OK(MPI_Type_free(&type));
    free(data);
}

static void receive_too_little(int size, int room, int strided, int early) {
    size_t all = 2 * (size_t)size + 2 * GUARD;
    unsigned char *memory = memset(malloc(all), UNTOUCHED, all), *data = memory + GUARD;
    unsigned char *expected = memset(malloc(all), UNTOUCHED, all);
    MPI_Datatype type = piece_type(strided);
    MPI_Request request;
    MPI_Status status;
    int next = 0;
    if (early) {
        OK(MPI_Probe(peer, 1, WORLD, IGNORE));
        FAILS(MPI_ERR_TRUNCATE, MPI_Recv(data, room / PIECE, type, peer, 1, WORLD, &status));
    } else {
        OK(MPI_Irecv(data, room / PIECE, type, peer, 1, WORLD, &request));
        OK(MPI_Send(NULL, 0, MPI_BYTE, peer, 0, WORLD));
        FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&request, &status));
        CHECK(request == MPI_REQUEST_NULL);
    }
    CHECK(status.MPI_SOURCE == peer && status.MPI_TAG == 1);
    OK(MPI_Recv(&next, 1, MPI_INT, peer, 1, WORLD, IGNORE));
    CHECK(next == size);
    for (int i = 0; i < room; i++) expected[GUARD + place(i, strided)] = i % 199;
    CHECK(memcmp(memory, expected, all) == 0);
    OK(MPI_Type_free(&type));
    free(memory);
    free(expected);
}

static void every_protocol(void) {
    for (int i = 0; i < LENGTH(SIZES); i++) {
        int size = SIZES[i], rooms[] = {0, size / 2 / PIECE * PIECE, size - PIECE};
        for (int variant = 0; variant < 16 * LENGTH(rooms); variant++) {
            int early = variant & 1, room = rooms[variant / 16];
            if (rank == 0) send_too_much(size, variant & 2, variant & 4, early);
            if (rank == 1) receive_too_little(size, room, variant & 8, early);
        }
    }
}

static void to_oneself(void) {
    static char out[1 << 20], in[1 << 20];
    memset(out, 1, sizeof out);
    for (int size = 2; size <= LENGTH(out); size *= 2) {
        FAILS(MPI_ERR_TRUNCATE, MPI_Sendrecv(out, size, MPI_CHAR, rank, 0, in, size - 1, MPI_CHAR,
                                             rank, 0, WORLD, IGNORE));
        CHECK(in[size - 2] == 1 && in[size - 1] == 0);
    }
}

static void among_other_requests(void) {
    int out[2] = {7, 8}, in[3] = {0};
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    for (int i = 1; i < 3; i++) OK(MPI_Irecv(&in[i - 1], 1, MPI_INT, peer, i, WORLD, &requests[i]));
    OK(MPI_Send(out, 2, MPI_INT, peer, 1, WORLD));
    OK(MPI_Send(out + 1, 1, MPI_INT, peer, 2, WORLD));
    FAILS(MPI_ERR_IN_STATUS, MPI_Waitall(3, requests, statuses));
    CHECK(statuses[0].MPI_ERROR == MPI_SUCCESS && statuses[2].MPI_ERROR == MPI_SUCCESS);
    FAILS(MPI_ERR_TRUNCATE, statuses[1].MPI_ERROR);
    CHECK(in[0] == 7 && in[1] == 8 && in[2] == 0);
}

/* The other two handlers are fatal here, so the error must find the right one. */
static void on_a_freed_communicator(void) {
    int out[2] = {0}, in;
    MPI_Comm comm;
    MPI_Request request;
    OK(MPI_Comm_dup(WORLD, &comm));
    OK(MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_ARE_FATAL));
    OK(MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_ARE_FATAL));
    OK(MPI_Irecv(&in, 1, MPI_INT, peer, 0, comm, &request));
    OK(MPI_Send(out, 2, MPI_INT, peer, 0, comm));
    OK(MPI_Comm_free(&comm));
    FAILS(MPI_ERR_TRUNCATE, MPI_Wait(&request, IGNORE));
}

MAIN(CASE(every_protocol), CASE(to_oneself), CASE(among_other_requests),
     CASE(on_a_freed_communicator))
