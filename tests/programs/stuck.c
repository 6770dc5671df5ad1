/* stuck CASE: two ranks, or more for `ring`, that are stuck or only seem to be. */
#include <mpi.h>
#include <pthread.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/time.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define LONG_ENOUGH_TO_BE_JUDGED 3

static int rank, size;
static char data[1 << 22];

static void send_to(int peer, int len, int tag, MPI_Comm comm) { MPI_Send(data, len, MPI_BYTE, peer, tag, comm); }

static void receive(int peer, int len, int tag, MPI_Comm comm) {
    MPI_Recv(data, len, MPI_BYTE, peer, tag, comm, MPI_STATUS_IGNORE);
}

static void ignore(int signal) { (void)signal; }

/* All receive first, while a profiler's timer keeps interrupting them. */
static void ring(void) {
    signal(SIGALRM, ignore);
    setitimer(ITIMER_REAL, &(struct itimerval){{0, 50000}, {0, 50000}}, NULL);
    receive((rank + 1) % size, 8, 1, WORLD);
}

static void both_send(int len) {
    send_to(!rank, len, 2, WORLD);
    receive(!rank, len, 2, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, data, 1, MPI_INT, MPI_SUM, WORLD);
}

static void send_short(void) { both_send(8); }

static void send_long(void) { both_send(sizeof data); }

static void near_misses(void) {
    MPI_Comm halo;
    MPI_Comm_dup(WORLD, &halo);
    MPI_Comm_set_name(halo, "halo\n\033[2J");
    if (rank == 0) {
        MPI_Probe(1, 5, halo, MPI_STATUS_IGNORE);
    } else {
        send_to(0, 4, 6, halo);
        send_to(0, 12, 5, WORLD);
    }
}

static void wrong_calls(void) {
    MPI_Request request;
    if (rank == 0) MPI_Bcast(data, 4, MPI_BYTE, 1, WORLD);
    MPI_Irecv(data, 4, MPI_BYTE, MPI_ANY_SOURCE, MPI_ANY_TAG, WORLD, &request);
    MPI_Waitall(1, &request, MPI_STATUSES_IGNORE);
}

static void deserted(void) {
    if (rank == 1) exit(0);
    receive(MPI_ANY_SOURCE, 4, 0, WORLD);
}

/* The last message is received first, and those before it are more than a small budget. */
static void flood(void) {
    for (int i = 0; i <= 2000; i++)
        rank == 1 ? send_to(0, 1024, i, WORLD) : receive(1, 1024, 2000 - i, WORLD);
}

static void stream(void) {
    for (int i = 0; i < 3; i++) rank == 1 ? send_to(0, sizeof data, 0, WORLD) : receive(1, sizeof data, 0, WORLD);
}

/* Rank 0 waits for rank 1, which waits for its standard input to end. */
static void input(void) {
    if (rank == 0) return receive(1, 4, 3, WORLD);
    while (getchar() != EOF) {}
    send_to(0, 4, 3, WORLD);
}

/* Rank 1 is stopped inside its wait, and rank 0 then answers it and waits in turn. */
static void stopped(void) {
    int pid = getpid();
    MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD);
    if (rank == 1) return receive(0, 4, 0, WORLD), send_to(0, 4, 0, WORLD);
    sleep(1);
    kill(pid, SIGSTOP);
    printf("%d\n", pid);
    send_to(1, 4, 0, WORLD);
    receive(1, 4, 0, WORLD);
}

static void *send_late(void *unused) {
    sleep(LONG_ENOUGH_TO_BE_JUDGED);
    MPI_Send(NULL, 0, MPI_BYTE, !rank, 1, WORLD);
    return unused;
}

static void *receive_in_vain(void *unused) { return receive(!rank, 0, 9, WORLD), unused; }

static void *idle(void *unused) { return sleep(1000), unused; }

static void beside(void *(*other)(void *)) {
    pthread_t thread;
    pthread_create(&thread, NULL, other, NULL);
    receive(!rank, 0, 1, WORLD);
    pthread_join(thread, NULL);
}

static void late_thread(void) { beside(send_late); }

static void waiting_thread(void) { beside(receive_in_vain); }

static void idle_thread(void) { beside(idle); }

#define CASE(name, level) {#name, name, MPI_THREAD_##level}
static const struct {
    const char *name;
    void (*run)(void);
    int level;
} cases[] = {
    CASE(ring, SINGLE),        CASE(send_short, SINGLE),    CASE(send_long, SINGLE),
    CASE(near_misses, SINGLE), CASE(wrong_calls, SINGLE),   CASE(deserted, SINGLE),
    CASE(flood, SINGLE),       CASE(input, SINGLE),         CASE(stopped, SINGLE),
    CASE(late_thread, MULTIPLE), CASE(waiting_thread, MULTIPLE), CASE(idle_thread, FUNNELED),
    CASE(stream, SINGLE),
};

int main(int argc, char **argv) {
    int chosen = 0, provided;
    while (strcmp(cases[chosen].name, argv[1]) != 0) chosen++;
    MPI_Init_thread(&argc, &argv, cases[chosen].level, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &size);
    cases[chosen].run();
    return MPI_Finalize();
}
