/* What moves while a rank makes no call, and what waiting costs. It needs an empty directory. */
#include "cases.h"
#include "process.h"
#include <glob.h>

enum { LARGE = 64 << 20 };

static char *large_message(int is_filled) {
    char *bytes = calloc(LARGE, 1);
    for (int i = 0; is_filled && i < LARGE; i += 4093) bytes[i] = i | 1;
    return bytes;
}

/* Rank 0 sends, and a rank that `computes` makes no call until the last byte has been seen. */
static void overlap(const char *flag, int sender_computes, int receiver_computes) {
    char *expected = large_message(1), *bytes = large_message(rank == 0);
    MPI_Request request;
    if (rank == 0) {
        OK(MPI_Isend(bytes, LARGE, MPI_CHAR, 1, 0, WORLD, &request));
        if (sender_computes) compute_until(flag);
    } else {
        OK(MPI_Irecv(bytes, LARGE, MPI_CHAR, 0, 0, WORLD, &request));
        if (!receiver_computes) OK(MPI_Wait(&request, IGNORE));
        while (receiver_computes && memcmp(bytes, expected, LARGE)) usleep(10000);
        raise_flag(flag);
    }
    OK(MPI_Wait(&request, IGNORE));
    CHECK(!memcmp(bytes, expected, LARGE));
    free(bytes), free(expected);
}

static void overlap_with_the_sender(void) { overlap("sender", 1, 0); }
static void overlap_with_the_receiver(void) { overlap("receiver", 0, 1); }
static void overlap_with_both(void) { overlap("both", 1, 1); }

static void a_burst_arrives_while_its_sender_computes(void) {
    static const int lengths[] = {2, 64, 20000};
    static int numbers[20000];
    static MPI_Request requests[20000];
    for (int burst = 0; burst < LENGTH(lengths); burst++) {
        char flag[] = {'0' + burst, 0};
        for (int i = 0; i < lengths[burst]; i++) {
            numbers[i] = rank == 0 ? i : -1;
            if (rank == 0) OK(MPI_Isend(&numbers[i], 1, MPI_INT, 1, 0, WORLD, &requests[i]));
            else OK(MPI_Recv(&numbers[i], 1, MPI_INT, 0, 0, WORLD, IGNORE));
            CHECK(numbers[i] == i);
        }
        if (rank == 1) raise_flag(flag);
        compute_until(flag);
        if (rank == 0) OK(MPI_Waitall(lengths[burst], requests, MPI_STATUSES_IGNORE));
    }
}

static void waiting_takes_under_2_percent_of_a_core(void) {
    OK(MPI_Barrier(WORLD));
    for (int probes = 0; probes < 2; probes++) {
        double cpu = cpu_seconds(), began = MPI_Wtime();
        if (rank == 0) {
            sleep(1);
            OK(MPI_Send(NULL, 0, MPI_INT, 1, 0, WORLD));
        } else {
            if (probes) OK(MPI_Probe(0, 0, WORLD, IGNORE));
            OK(MPI_Recv(NULL, 0, MPI_INT, 0, 0, WORLD, IGNORE));
            printf("waiting: %.2f%% of a core\n", 100 * (cpu_seconds() - cpu) / (MPI_Wtime() - began));
            CHECK(cpu_seconds() - cpu < 0.02);
        }
    }
}

/* How often all threads but the first have gone to sleep. */
static long naps_of_other_threads(void) {
    glob_t threads;
    long naps = -own("voluntary_ctxt_switches:");
    CHECK(!glob("/proc/self/task/*/status", 0, NULL, &threads));
    for (size_t i = 0; i < threads.gl_pathc; i++) naps += figure(threads.gl_pathv[i], "voluntary_ctxt_switches:");
    globfree(&threads);
    return naps;
}

/* The helper wakes by its clock and for full rings, each about once a millisecond at most. */
static void eager_messages_do_not_wake_the_helper(void) {
    enum { MESSAGES = 20000 };
    OK(MPI_Barrier(WORLD));
    long naps = naps_of_other_threads();
    double began = MPI_Wtime();
    for (int i = 0; rank == 0 && i < MESSAGES; i++) OK(MPI_Send(&i, 1, MPI_INT, 1, 0, WORLD));
    if (rank == 0) raise_flag("sent");
    compute_until("sent");
    naps = naps_of_other_threads() - naps;
    if (rank == 1) printf("helper: %ld wake-ups for %d messages\n", naps, MESSAGES);
    CHECK(naps < 50 + (MPI_Wtime() - began) * 4000);
    for (int i = 0, got; rank == 1 && i < MESSAGES; i++) {
        OK(MPI_Recv(&got, 1, MPI_INT, 0, 0, WORLD, IGNORE));
        CHECK(got == i);
    }
}

static void nothing_moves_between_calls(void) {
    char *expected = large_message(1), *bytes = large_message(rank == 0);
    MPI_Request request;
    if (rank == 0) OK(MPI_Isend(bytes, LARGE, MPI_CHAR, 1, 0, WORLD, &request));
    else OK(MPI_Irecv(bytes, LARGE, MPI_CHAR, 0, 0, WORLD, &request));
    usleep(200000);
    CHECK(rank == 0 || memcmp(bytes, expected, LARGE));
    for (int done = 0; !done;) OK(MPI_Test(&request, &done, IGNORE));
    CHECK(!memcmp(bytes, expected, LARGE));
    free(bytes), free(expected);
}

/* A rank that spun through its time slice would spend milliseconds on each hop. */
static void a_token_goes_round_more_ranks_than_cores(void) {
    enum { LAPS = 200 };
    int ranks, token = 0;
    OK(MPI_Comm_size(WORLD, &ranks));
    OK(MPI_Barrier(WORLD));
    double cpu = cpu_seconds();
    for (int lap = 0; lap < LAPS; lap++) {
        if (rank > 0) OK(MPI_Recv(&token, 1, MPI_INT, rank - 1, 0, WORLD, IGNORE));
        CHECK(token++ == lap * ranks + rank);
        OK(MPI_Send(&token, 1, MPI_INT, (rank + 1) % ranks, 0, WORLD));
        if (rank == 0) OK(MPI_Recv(&token, 1, MPI_INT, ranks - 1, 0, WORLD, IGNORE));
    }
    cpu = (cpu_seconds() - cpu) / LAPS;
    if (rank == 0) printf("token: %.0f us of a core for each hop\n", cpu * 1e6);
    CHECK(cpu < 1e-3);
}

MAIN(CASE(overlap_with_the_sender), CASE(overlap_with_the_receiver), CASE(overlap_with_both),
     CASE(a_burst_arrives_while_its_sender_computes), CASE(waiting_takes_under_2_percent_of_a_core),
     CASE(eager_messages_do_not_wake_the_helper), CASE(nothing_moves_between_calls),
     CASE(a_token_goes_round_more_ranks_than_cores))
