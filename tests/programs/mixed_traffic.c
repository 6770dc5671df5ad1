/* Threads that mix every kind of checked traffic, for WEFT_SOAK_SECONDS or else a few rounds. */
#include "cases.h"
#include "process.h"
#include <pthread.h>
#include <stdint.h>

enum { THREADS = 8, STEPS = 40, LONGEST = 1 << 18 };

static int ranks, round_number;

static void in_threads(void *(*work)(void *)) {
    pthread_t threads[THREADS];
    for (intptr_t i = 0; i < THREADS; i++) CHECK(!pthread_create(&threads[i], NULL, work, (void *)i));
    for (int i = 0; i < THREADS; i++) pthread_join(threads[i], NULL);
}

/* No two messages, nor two places in one, hold the same word. */
static uint64_t word(int from, unsigned serial, int place) {
    return ((uint64_t)serial << 32 | from << 24 | place) * 0x9e3779b97f4a7c15;
}

/* The threads with one number, one in each rank, draw the same plan and pass a message round. */
static void step(int tag, unsigned *plan, uint64_t *out, uint64_t *in) {
    static const int longest[] = {1, 5, 40, 40, 1000, 1000, 10000, LONGEST};
    unsigned serial = rand_r(plan);
    int words = rand_r(plan) % longest[rand_r(plan) % LENGTH(longest)];
    int shift = rand_r(plan) % ranks, to = (rank + shift) % ranks, from = (rank + ranks - shift) % ranks;
    int source = rand_r(plan) % 2 ? from : MPI_ANY_SOURCE, stride = rand_r(plan) % 4 ? 1 : 2;
    MPI_Request requests[2];
    MPI_Message message;
    MPI_Datatype layout;
    MPI_Status status;
    OK(MPI_Type_vector(words, 1, stride, MPI_UINT64_T, &layout));
    OK(MPI_Type_commit(&layout));
    for (int i = 0; i < words; i++) out[i] = word(rank, serial, i);
    switch (rand_r(plan) % 4) {
    case 0:
        OK(MPI_Sendrecv(out, words, MPI_UINT64_T, to, tag, in, 1, layout, source, tag, WORLD, &status));
        break;
    case 1:
        OK(MPI_Irecv(in, 1, layout, source, tag, WORLD, &requests[0]));
        OK((serial % 2 ? MPI_Ssend : MPI_Send)(out, words, MPI_UINT64_T, to, tag, WORLD));
        OK(MPI_Wait(&requests[0], &status));
        break;
    case 2:
        OK(MPI_Isend(out, words, MPI_UINT64_T, to, tag, WORLD, &requests[0]));
        OK(MPI_Mprobe(source, tag, WORLD, &message, IGNORE));
        OK(MPI_Mrecv(in, 1, layout, &message, &status));
        OK(MPI_Wait(&requests[0], IGNORE));
        break;
    default:
        OK(MPI_Issend(out, words, MPI_UINT64_T, to, tag, WORLD, &requests[0]));
        OK(MPI_Irecv(in, 1, layout, source, tag, WORLD, &requests[1]));
        for (int done = 0; !done;) OK(MPI_Test(&requests[1], &done, &status));
        OK(MPI_Wait(&requests[0], IGNORE));
    }
    CHECK(status.MPI_SOURCE == from && count_of(&status, MPI_UINT64_T) == words);
    for (int i = 0; i < words; i++) CHECK(in[i * stride] == word(from, serial, i));
    OK(MPI_Type_free(&layout));
}

static uint64_t outgoing[THREADS][LONGEST], incoming[THREADS][2 * LONGEST];

static void *take_steps(void *number) {
    int thread = (intptr_t)number;
    unsigned plan = round_number * THREADS + thread;
    for (int i = 0; i < STEPS; i++) {
        /* Pauses put the other ranks' threads to sleep. */
        if ((plan + rank) % 64 == 0) usleep(5000);
        step(thread * STEPS + i, &plan, outgoing[thread], incoming[thread]);
    }
    return NULL;
}

static void traffic_is_right_and_memory_stays_flat(void) {
    const char *setting = getenv("WEFT_SOAK_SECONDS");
    double began = MPI_Wtime(), seconds = setting ? atof(setting) : 0;
    long early = 0, late = 0;
    OK(MPI_Comm_size(WORLD, &ranks));
    memset(outgoing, 1, sizeof outgoing), memset(incoming, 1, sizeof incoming);
    for (int goes_on = 1; goes_on;) {
        in_threads(take_steps);
        late = own("VmRSS:");
        if (round_number == 0 || MPI_Wtime() - began < seconds / 4) early = late;
        goes_on = ++round_number < 2 || MPI_Wtime() - began < seconds;
        OK(MPI_Bcast(&goes_on, 1, MPI_INT, 0, WORLD));
    }
    printf("rank %d: %d messages, %ld KiB after a quarter of the time, %ld KiB at the end\n", rank,
           round_number * THREADS * STEPS, early, late);
    CHECK(late - early < 8192);
}

static void *wait_for_own_turn(void *number) {
    int thread = (intptr_t)number, got;
    usleep(3000 * thread);
    OK(MPI_Recv(&got, 1, MPI_INT, 0, thread, WORLD, IGNORE));
    CHECK(got == thread);
    OK(MPI_Send(&got, 1, MPI_INT, 0, thread, WORLD));
    return NULL;
}

/* Rank 1's threads are released in the order they fell asleep, so the one that polls keeps leaving. */
static void a_sleeper_takes_over_from_one_that_leaves(void) {
    if (rank == 1) in_threads(wait_for_own_turn);
    for (int thread = 0, got; rank == 0 && thread < THREADS; thread++) {
        usleep(thread ? 10000 : 50000);
        OK(MPI_Sendrecv(&thread, 1, MPI_INT, 1, thread, &got, 1, MPI_INT, 1, thread, WORLD, IGNORE));
        CHECK(got == thread);
    }
}

MAIN(CASE(a_sleeper_takes_over_from_one_that_leaves), CASE(traffic_is_right_and_memory_stays_flat))
