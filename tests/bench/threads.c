/* Round trips of 8 bytes per second, summed over 1 to 8 pairs of threads in each pair of ranks, on one
 * communicator and on one each. With more ranks, the first row is the figure for pairs of processes.
 *
 *   mpicc -O2 -pthread tests/bench/threads.c -o threads && mpirun -n 2 ./threads */
#include <mpi.h>
#include <pthread.h>
#include <stdio.h>

enum { MOST_THREADS = 8, BATCH = 100 };
static const double SECONDS = 0.5;
static int rank;

struct player {
    pthread_t thread;
    MPI_Comm comm;
    int tag;
    long trips;
};

static void *play(void *argument) {
    struct player *player = argument;
    double end = MPI_Wtime() + SECONDS;
    for (long goes_on = 1; goes_on; player->trips += BATCH) {
        goes_on = MPI_Wtime() < end;
        for (int i = 0; i < BATCH; i++) {
            if (rank % 2 == 0) MPI_Send(&goes_on, 1, MPI_LONG, rank ^ 1, player->tag, player->comm);
            MPI_Recv(&goes_on, 1, MPI_LONG, rank ^ 1, player->tag, player->comm, MPI_STATUS_IGNORE);
            if (rank % 2 == 1) MPI_Send(&goes_on, 1, MPI_LONG, rank ^ 1, player->tag, player->comm);
        }
    }
    return NULL;
}

static double rate(int threads, const MPI_Comm *own) {
    struct player players[MOST_THREADS];
    long trips = 0;
    MPI_Barrier(MPI_COMM_WORLD);
    double began = MPI_Wtime();
    for (int i = 0; i < threads; i++) {
        players[i] = (struct player){.comm = own ? own[i] : MPI_COMM_WORLD, .tag = i};
        pthread_create(&players[i].thread, NULL, play, &players[i]);
    }
    for (int i = 0; i < threads; i++) pthread_join(players[i].thread, NULL), trips += players[i].trips;
    MPI_Allreduce(MPI_IN_PLACE, &trips, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
    return trips / 2 / (MPI_Wtime() - began);
}

int main(void) {
    MPI_Comm own[MOST_THREADS];
    int level;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int i = 0; i < MOST_THREADS; i++) MPI_Comm_dup(MPI_COMM_WORLD, &own[i]);
    if (rank == 0) puts("threads     shared    private");
    for (int threads = 1; threads <= MOST_THREADS; threads *= 2) {
        double shared = rate(threads, NULL), private = rate(threads, own);
        if (rank == 0) printf("%7d %10.0f %10.0f\n", threads, shared, private);
    }
    return MPI_Finalize();
}
