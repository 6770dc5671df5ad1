/* Two ranks. Cancelling, also while the match is under way. */
#include "cases.h"
#include <pthread.h>

enum { EACH_WAY = 150, LARGE = 300000, DATA = 1, VERDICT = 2 };
static int out[LARGE], in[LARGE];

static int cancel_and_wait(MPI_Request *request) {
    MPI_Status status;
    OK(MPI_Cancel(request));
    OK(MPI_Wait(request, &status));
    return was_cancelled(&status);
}

static void start_send(int round, MPI_Request *request) {
    out[0] = out[LARGE - 1] = round;
    if (round % 2) OK(MPI_Isend(out, LARGE, MPI_INT, peer, DATA, WORLD, request));
    else OK(MPI_Issend(out, 1, MPI_INT, peer, DATA, WORLD, request));
}

static void dawdle(int turns) {
    int flag;
    for (turns += rand() % 8; turns > 0; turns--) MPI_Iprobe(peer, 9, WORLD, &flag, IGNORE);
}

static void an_unmatched_send_is_withdrawn(void) {
    MPI_Request request;
    int found;
    for (int round = 0; round < 2; round++) {
        start_send(round, &request);
        OK(MPI_Probe(peer, DATA, WORLD, IGNORE));
        OK(MPI_Barrier(WORLD));
        CHECK(cancel_and_wait(&request));
        OK(MPI_Barrier(WORLD));
        OK(MPI_Iprobe(peer, DATA, WORLD, &found, IGNORE));
        CHECK(!found);
        OK(MPI_Barrier(WORLD));
    }
}

static void a_matched_send_is_not(void) {
    MPI_Request request;
    MPI_Message message;
    start_send(1, &request);
    OK(MPI_Mprobe(peer, DATA, WORLD, &message, IGNORE));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Cancel(&request));
    OK(MPI_Barrier(WORLD));
    OK(MPI_Mrecv(in, LARGE, MPI_INT, &message, IGNORE));
    CHECK(!cancel_and_wait(&request) && in[LARGE - 1] == 1);
}

/* Whichever wins, both sides must agree: the message is received once, or not at all. The winner
 * starts later the next time, which keeps the race close on any transport. */
static void cancelling_races_the_match(void) {
    int withdrawn = 0, delay = 0;
    srand(rank + 1);
    for (int round = 0; withdrawn < EACH_WAY || round - withdrawn < EACH_WAY; round++) {
        MPI_Request request;
        int cancelled;
        OK(MPI_Barrier(WORLD));
        if (rank == 0) {
            start_send(round, &request);
            dawdle(delay);
            cancelled = cancel_and_wait(&request);
            OK(MPI_Send(&cancelled, 1, MPI_INT, peer, VERDICT, WORLD));
        } else {
            in[0] = in[LARGE - 1] = -1;
            dawdle(-delay);
            OK(MPI_Irecv(in, LARGE, MPI_INT, peer, DATA, WORLD, &request));
            OK(MPI_Recv(&cancelled, 1, MPI_INT, peer, VERDICT, WORLD, IGNORE));
            CHECK(cancel_and_wait(&request) == cancelled);
            CHECK(in[0] == (cancelled ? -1 : round));
            CHECK(in[LARGE - 1] == (cancelled || round % 2 == 0 ? -1 : round));
        }
        withdrawn += cancelled;
        delay += (cancelled ? 1 : -1) * (1 + abs(delay) / 4);
        CHECK(abs(delay) < 1 << 24);
    }
}

/* More than a header can name, and twice, so that the names are used again. */
static void each_of_many_synchronous_sends_has_its_own_fate(void) {
    enum { SENDS = 600, FIRST_TAG = 100 };
    MPI_Request requests[SENDS];
    for (int round = 0; round < 2; round++) {
        for (int i = 0; i < SENDS; i++) {
            out[i] = round * SENDS + i;
            OK(MPI_Issend(&out[i], 1, MPI_INT, peer, FIRST_TAG + i, WORLD, &requests[i]));
        }
        for (int i = SENDS - 1 - round; i >= 0; i -= 2) {
            OK(MPI_Recv(in, 1, MPI_INT, peer, FIRST_TAG + i, WORLD, IGNORE));
            CHECK(in[0] == out[i]);
        }
        OK(MPI_Barrier(WORLD));
        for (int i = 0; i < SENDS; i++) CHECK(cancel_and_wait(&requests[i]) == (i % 2 == round));
        OK(MPI_Barrier(WORLD));
    }
}

static void *cancel_elsewhere(void *request) {
    nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
    OK(MPI_Cancel(request));
    return NULL;
}

static void another_thread_ends_a_wait_and_the_receive_restarts(void) {
    MPI_Request request, copy;
    MPI_Status status;
    pthread_t thread;
    in[0] = -1;
    OK(MPI_Recv_init(in, 1, MPI_INT, peer, DATA, WORLD, &request));
    OK(MPI_Start(&request));
    copy = request;
    CHECK(pthread_create(&thread, NULL, cancel_elsewhere, &copy) == 0);
    OK(MPI_Wait(&request, &status));
    CHECK(pthread_join(thread, NULL) == 0 && was_cancelled(&status) && in[0] == -1);
    OK(MPI_Barrier(WORLD));
    OK(MPI_Start(&request));
    OK(MPI_Send(&rank, 1, MPI_INT, peer, DATA, WORLD));
    OK(MPI_Wait(&request, &status));
    CHECK(!was_cancelled(&status) && in[0] == peer);
    OK(MPI_Request_free(&request));
}

MAIN(CASE(an_unmatched_send_is_withdrawn), CASE(a_matched_send_is_not),
     CASE(cancelling_races_the_match), CASE(each_of_many_synchronous_sends_has_its_own_fate),
     CASE(another_thread_ends_a_wait_and_the_receive_restarts))
