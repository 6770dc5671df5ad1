/* Two ranks. Buffered, partitioned and combined requests, where outside suites say little. */
#include "cases.h"

enum { LARGE = 1 << 19 };
static int out[LARGE], in[LARGE];

static void a_buffer_bounds_what_is_waiting(void) {
    static char space[sizeof out + MPI_BSEND_OVERHEAD];
    MPI_Request flush;
    void *address;
    int size, flushed;
    OK(MPI_Comm_attach_buffer(WORLD, space, sizeof space));
    for (int round = 0; round < 3; round++) {
        out[LARGE - 1] = round;
        OK(MPI_Bsend(out, LARGE, MPI_INT, peer, 0, WORLD));
        out[LARGE - 1] = -1;
        FAILS(MPI_ERR_BUFFER, MPI_Bsend(out, LARGE, MPI_INT, peer, 0, WORLD));
        OK(MPI_Comm_iflush_buffer(WORLD, &flush));
        OK(MPI_Test(&flush, &flushed, IGNORE));
        OK(MPI_Barrier(WORLD));
        OK(MPI_Recv(in, LARGE, MPI_INT, peer, 0, WORLD, IGNORE));
        CHECK(!flushed && in[LARGE - 1] == round);
        OK(MPI_Wait(&flush, IGNORE));
        OK(MPI_Barrier(WORLD));
    }
    OK(MPI_Comm_detach_buffer(WORLD, &address, &size));
    CHECK(address == space && size == sizeof space);
}

/* They pair in the order of their making, not of their starting. */
static void partitioned_requests_with_one_tag(void) {
    MPI_Request requests[4];
    MPI_Status statuses[4];
    for (int i = 0; i < 2; i++) {
        OK(MPI_Psend_init(out + 8 * i, 4, 2, MPI_INT, peer, 3, WORLD, MPI_INFO_NULL, &requests[i]));
        OK(MPI_Precv_init(in + 8 * i, 2, 4, MPI_INT, peer, 3, WORLD, MPI_INFO_NULL, &requests[2 + i]));
    }
    for (int round = 0; round < 3; round++) {
        OK(MPI_Startall(4, requests));
        for (int i = 0; i < 16; i++) out[i] = 100 * round + i;
        OK(MPI_Pready_range(0, 3, requests[1]));
        OK(MPI_Pready(2, requests[0]));
        FAILS(MPI_ERR_REQUEST, MPI_Pready(2, requests[0]));
        FAILS(MPI_ERR_ARG, MPI_Pready(4, requests[0]));
        for (int arrived = 0; !arrived;) OK(MPI_Parrived(requests[3], 1, &arrived));
        OK(MPI_Pready_list(3, (int[]){3, 0, 1}, requests[0]));
        OK(MPI_Waitall(4, requests, statuses));
        CHECK(memcmp(in, out, 16 * sizeof *in) == 0);
        CHECK(statuses[3].MPI_SOURCE == peer && statuses[3].MPI_TAG == 3);
    }
    for (int i = 0; i < 4; i++) OK(MPI_Request_free(&requests[i]));
}

static void an_exchange_in_place(void) {
    MPI_Request request;
    MPI_Status status;
    for (int i = 0; i < LARGE; i++) in[i] = 2 * i + rank;
    OK(MPI_Isendrecv_replace(in, LARGE, MPI_INT, peer, rank, peer, MPI_ANY_TAG, WORLD, &request));
    OK(MPI_Wait(&request, &status));
    CHECK(status.MPI_TAG == peer && count_of(&status, MPI_INT) == LARGE);
    for (int i = 0; i < LARGE; i++) CHECK(in[i] == 2 * i + peer);
}

static void inspecting_leaves_a_request_alone(void) {
    MPI_Request requests[3] = {MPI_REQUEST_NULL};
    MPI_Status statuses[3];
    int found = 0, flag, indices[3];
    for (int i = 1; i < 3; i++) OK(MPI_Irecv(in + i, 1, MPI_INT, rank, i, WORLD, &requests[i]));
    OK(MPI_Send(out, 1, MPI_INT, rank, 2, WORLD));
    while (!found) OK(MPI_Request_get_status_some(3, requests, &found, indices, statuses));
    CHECK(found == 1 && indices[0] == 2 && statuses[0].MPI_TAG == 2);
    OK(MPI_Request_get_status_all(3, requests, &flag, statuses));
    CHECK(!flag);
    OK(MPI_Request_get_status_any(3, requests, &found, &flag, statuses));
    CHECK(flag && found == 2 && requests[2] != MPI_REQUEST_NULL);
    OK(MPI_Send(out, 1, MPI_INT, rank, 1, WORLD));
    OK(MPI_Waitall(3, requests, statuses));
    CHECK(statuses[0].MPI_TAG == MPI_ANY_TAG && statuses[1].MPI_TAG == 1 && statuses[2].MPI_TAG == 2);
}

static void handles_survive_as_integers(void) {
    MPI_Request requests[4] = {MPI_REQUEST_NULL};
    OK(MPI_Irecv(in, 1, MPI_INT, rank, 0, WORLD, &requests[1]));
    OK(MPI_Isend(out, 1, MPI_INT, rank, 0, WORLD, &requests[2]));
    OK(MPI_Recv_init(in, 1, MPI_INT, rank, 0, WORLD, &requests[3]));
    for (int i = 0; i < 4; i++) {
        MPI_Fint integer = MPI_Request_c2f(requests[i]);
        CHECK(MPI_Request_f2c(integer) == requests[i] && (integer > 4095) == (i > 0));
    }
    CHECK(MPI_Comm_toint(WORLD) == (intptr_t)WORLD);
    OK(MPI_Waitall(4, requests, MPI_STATUSES_IGNORE));
    OK(MPI_Request_free(&requests[3]));
}

/* Last, so that MPI_Finalize has to deliver what is still in the buffer. */
static void an_automatic_buffer_is_delivered_at_the_end(void) {
    static int late[8][LARGE];
    MPI_Request request;
    OK(MPI_Buffer_attach(MPI_BUFFER_AUTOMATIC, 0));
    for (int i = 0; i < LENGTH(late); i++) OK(MPI_Bsend(out, LARGE, MPI_INT, peer, 0, WORLD));
    for (int i = 0; i < LENGTH(late); i++) {
        OK(MPI_Irecv(late[i], LARGE, MPI_INT, peer, 0, WORLD, &request));
        OK(rank == 0 ? MPI_Request_free(&request) : MPI_Wait(&request, IGNORE));
        CHECK(rank == 0 || late[i][1] == out[1]);
    }
}

MAIN(CASE(a_buffer_bounds_what_is_waiting), CASE(partitioned_requests_with_one_tag),
     CASE(an_exchange_in_place), CASE(inspecting_leaves_a_request_alone),
     CASE(handles_survive_as_integers), CASE(an_automatic_buffer_is_delivered_at_the_end))
