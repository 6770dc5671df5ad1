/* Senders that outrun rank 0. */
#include "cases.h"
#include "process.h"

enum { FLOOD, STALLED, KIB = 1024, MOST_KIB = 200 * 1024 };

static int stalls(MPI_Request *request) {
    int done;
    for (int looks = 0; looks < 500; looks++) {
        OK(MPI_Test(request, &done, IGNORE));
        if (done) return 0;
        usleep(looks * 4);
    }
    return 1;
}

/* Sends until the receiver holds it back, and only then gives it what it waits for. */
static void pour(int len) {
    static char bytes[KIB];
    MPI_Request request;
    long sent = 0;
    do {
        CHECK(++sent * (len + 64) < MOST_KIB * 1024L);
        OK(MPI_Isend(bytes, len, MPI_CHAR, 0, FLOOD, WORLD, &request));
    } while (!stalls(&request));
    OK(MPI_Send(&sent, 1, MPI_LONG, 0, STALLED, WORLD));
    OK(MPI_Wait(&request, IGNORE));
}

static void flood(int len) {
    char bytes[KIB];
    long total = 0, sent;
    int ranks;
    if (rank > 0) return pour(len);
    OK(MPI_Comm_size(WORLD, &ranks));
    for (int sender = 1; sender < ranks; sender++, total += sent)
        OK(MPI_Recv(&sent, 1, MPI_LONG, sender, STALLED, WORLD, IGNORE));
    for (long i = 0; i < total; i++) OK(MPI_Recv(bytes, len, MPI_CHAR, MPI_ANY_SOURCE, FLOOD, WORLD, IGNORE));
    printf("%d senders, %ld messages of %d bytes: %ld MiB\n", ranks - 1, total, len, own("VmHWM:") / 1024);
    CHECK(own("VmHWM:") < MOST_KIB);
}

static void empty_messages(void) { flood(0); }
static void kilobytes(void) { flood(KIB); }

static void the_last_of_100000_is_received_first(void) {
    enum { MESSAGES = 100000, WORDS = KIB / sizeof(int) };
    static MPI_Request requests[MESSAGES];
    static int numbers[MESSAGES + WORDS];
    for (int i = 0; i < LENGTH(numbers); i++) numbers[i] = i;
    for (int i = 0; rank == 1 && i < MESSAGES; i++)
        OK(MPI_Isend(numbers + i, WORDS, MPI_INT, 0, i, WORLD, &requests[i]));
    if (rank == 1) OK(MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE));
    for (int i = 0, got[WORDS]; rank == 0 && i < MESSAGES; i++) {
        int tag = (i + MESSAGES - 1) % MESSAGES;
        OK(MPI_Recv(got, WORDS, MPI_INT, 1, tag, WORLD, IGNORE));
        CHECK(!memcmp(got, numbers + tag, KIB));
    }
    CHECK(own("VmHWM:") < MOST_KIB);
}

MAIN(CASE(empty_messages), CASE(kilobytes), CASE(the_last_of_100000_is_received_first))
