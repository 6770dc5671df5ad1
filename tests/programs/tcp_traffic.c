/* Checked traffic for the tests of TCP.
 *
 *   exchange BYTES...        every rank sends every rank one message of each length
 *   storm                    four threads in each rank do so at once, as first contact
 *   once                     rank 0 sends one message to rank 1, which makes no connection itself
 *   starve soft|hard RANK... the same, after those ranks have used up that limit of descriptors
 *   run COMMAND              rank 0 runs the command while all ranks are up
 *   wait COMMAND             the same, and then it waits for rank 1, which is busy for ever
 *   stream COMMAND           rank 1 runs the command in the middle of a stream from rank 0
 *   chatter COMMAND          ranks 0 and 1 exchange messages for as long as the command runs */
#include <mpi.h>
#include <pthread.h>
#include <stdatomic.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
enum { THREADS = 4 };

static int rank, ranks;

static void require(int holds, const char *what) {
    if (holds) return;
    fprintf(stderr, "rank %d: %s\n", rank, what);
    MPI_Abort(WORLD, 3);
}

/* A message that no other sender, serial number or offset shares. */
static uint64_t *message(int from, int serial, size_t bytes) {
    uint64_t *words = malloc(bytes + 8), seed = (uint64_t)from << 56 | (uint64_t)serial << 32;
    for (size_t i = 0; i <= bytes / 8; i++) words[i] = (seed + i) * 0x9e3779b97f4a7c15;
    return words;
}

static MPI_Request start_send(int to, int tag, const uint64_t *words, size_t bytes) {
    MPI_Request request;
    MPI_Isend(words, bytes, MPI_BYTE, to, tag, WORLD, &request);
    return request;
}

static void receive(int from, int tag, int serial, size_t bytes) {
    uint64_t *expected = message(from, serial, bytes), *got = calloc(bytes + 1, 1);
    MPI_Recv(got, bytes, MPI_BYTE, from, tag, WORLD, MPI_STATUS_IGNORE);
    require(!memcmp(got, expected, bytes), "wrong bytes");
    free(expected), free(got);
}

static void exchange(int tag, size_t bytes) {
    MPI_Request sends[ranks];
    uint64_t *words = message(rank, tag, bytes);
    for (int to = 0; to < ranks; to++) sends[to] = start_send(to, tag, words, bytes);
    for (int from = 0; from < ranks; from++) receive(from, tag, tag, bytes);
    MPI_Waitall(ranks, sends, MPI_STATUSES_IGNORE);
    free(words);
}

static void *exchange_as_thread(void *tag) { return exchange((intptr_t)tag, 100), NULL; }

static void storm(void) {
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) pthread_create(&threads[i], NULL, exchange_as_thread, (void *)i);
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

static void once(void) {
    if (rank == 0) MPI_Ssend(NULL, 0, MPI_BYTE, 1, 0, WORLD);
    if (rank == 1) MPI_Recv(NULL, 0, MPI_BYTE, MPI_ANY_SOURCE, 0, WORLD, MPI_STATUS_IGNORE);
}

static void use_up_descriptors(int hard) {
    struct rlimit limit = { 100, hard ? 100 : 1000 };
    require(!setrlimit(RLIMIT_NOFILE, &limit), "cannot set the limit");
    while (dup(2) >= 0) {}
}

static void starve(const char *limit, char **starved) {
    for (; *starved; starved++)
        if (atoi(*starved) == rank) use_up_descriptors(!strcmp(limit, "hard"));
    /* No message may say when rank 1 is ready, since that would make the connection. */
    if (rank == 1) require(!symlink(".", "ready"), "cannot make a link");
    while (access("ready", F_OK)) usleep(1000);
}

static atomic_int has_run;
static void *run(void *command) {
    require(!system(command), "the command failed");
    has_run = 1;
    return NULL;
}

static void run_while_all_are_up(char *command) {
    exchange(0, 8);
    if (rank == 0) run(command);
}

static void wait_in_vain(char *command) {
    run_while_all_are_up(command);
    if (rank == 0) receive(1, 1, 0, 8);
    pause();
}

static void stream(char *command) {
    enum { MESSAGES = 60 };
    static const size_t lengths[] = { 8, 3000000, 40000 };
    MPI_Request sends[MESSAGES];
    for (int i = 0; i < MESSAGES; i++) {
        size_t bytes = lengths[i % 3];
        if (rank == 0) sends[i] = start_send(1, 0, message(0, i, bytes), bytes);
        if (rank == 1 && i == MESSAGES / 2) run(command);
        if (rank == 1) receive(0, 0, i, bytes);
    }
    if (rank == 0) MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE);
}

static void chatter(char *command) {
    pthread_t other;
    exchange(0, 8);
    if (rank == 0) pthread_create(&other, NULL, run, command);
    for (int done = 0, round = 0; !done; round++) {
        exchange(round % 1000, 1000);
        done = has_run;
        MPI_Bcast(&done, 1, MPI_INT, 0, WORLD);
    }
    if (rank == 0) pthread_join(other, NULL);
}

int main(int argc, char **argv) {
    int level;
    MPI_Init_thread(&argc, &argv, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
#define IS(mode) (!strcmp(argv[1], mode))
    if (IS("exchange"))
        for (int i = 2; i < argc; i++) exchange(i, atol(argv[i]));
    else if (IS("storm")) storm();
    else if (IS("once")) once();
    else if (IS("starve")) starve(argv[2], argv + 3), once();
    else if (IS("run")) run_while_all_are_up(argv[2]), exchange(1, 8);
    else if (IS("wait")) wait_in_vain(argv[2]);
    else if (IS("stream")) stream(argv[2]);
    else if (IS("chatter")) chatter(argv[2]);
    else require(0, "unknown mode");
    return MPI_Finalize();
}
