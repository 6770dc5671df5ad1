/* Ranks 2 and up die, each at the step of a protocol that one argument names, while rank 0 depends
 * on them. Ranks 0 and 1 go on talking. The first argument is `fatal` or `return`, for errors. */
#include "cases.h"
#include <signal.h>
#include <unistd.h>

enum { LARGE = 32 << 20, DATA = 1, NEVER };
static char bytes[LARGE];
static const char *step;

#define AT(name) (!strcmp(step, name))

/* Drives a request until the first of its bytes have arrived. */
static void until_under_way(MPI_Request *request) {
    volatile char *seen = bytes;
    for (int done = 0; !done && !seen[0] && !seen[LARGE - 1];) OK(MPI_Request_get_status(*request, &done, IGNORE));
}

static void be_victim(void) {
    MPI_Request request;
    int process = getpid();
    if (AT("stranger") || AT("stranger-addressed")) raise(SIGKILL);
    OK(MPI_Ssend(&process, 1, MPI_INT, 0, 0, WORLD));
    if (AT("unmatched-synchronous") || AT("unmatched-long") || AT("starved")) OK(MPI_Probe(0, DATA, WORLD, IGNORE));
    if (AT("receiving")) {
        OK(MPI_Irecv(bytes, LARGE, MPI_CHAR, 0, DATA, WORLD, &request));
        until_under_way(&request);
    }
    if (AT("offered") || AT("sending")) {
        memset(bytes, 1, LARGE);
        OK(MPI_Send(bytes, LARGE, MPI_CHAR, 0, DATA, WORLD));
    }
    raise(SIGKILL);
}

/* The result of the operation that the victim's death interrupts. */
static int depend_on(int victim) {
    MPI_Request request;
    int process, code = MPI_SUCCESS;
    memset(bytes, AT("receiving"), LARGE);
    if (AT("stranger")) return MPI_Recv(bytes, 1, MPI_CHAR, victim, DATA, WORLD, IGNORE);
    if (AT("stranger-addressed")) return MPI_Ssend(bytes, 1, MPI_CHAR, victim, DATA, WORLD);
    OK(MPI_Recv(&process, 1, MPI_INT, victim, 0, WORLD, IGNORE));
    if (AT("idle")) return MPI_Probe(victim, DATA, WORLD, IGNORE);
    if (AT("unmatched-synchronous")) return MPI_Ssend(bytes, 1, MPI_CHAR, victim, DATA, WORLD);
    if (AT("unmatched-long") || AT("receiving")) return MPI_Send(bytes, LARGE, MPI_CHAR, victim, DATA, WORLD);
    while (AT("starved") && code == MPI_SUCCESS) code = MPI_Send(bytes, 4000, MPI_CHAR, victim, DATA, WORLD);
    if (AT("starved")) return code;
    if (AT("offered")) {
        OK(MPI_Probe(victim, DATA, WORLD, IGNORE));
        kill(process, SIGKILL);
        CHECK(MPI_Probe(victim, NEVER, WORLD, IGNORE) != MPI_SUCCESS);
        return MPI_Recv(bytes, LARGE, MPI_CHAR, victim, DATA, WORLD, IGNORE);
    }
    CHECK(AT("sending"));
    OK(MPI_Irecv(bytes, LARGE, MPI_CHAR, victim, DATA, WORLD, &request));
    until_under_way(&request);
    kill(process, SIGKILL);
    code = MPI_Wait(&request, IGNORE);
    CHECK(code != MPI_SUCCESS || !memchr(bytes, 0, LARGE));
    return code;
}

static void outlive(int victim) {
    double began = MPI_Wtime();
    int code = depend_on(victim);
    /* A transfer that is under way may just win the race. */
    if (AT("receiving") || AT("sending")) code = MPI_Recv(bytes, 1, MPI_CHAR, victim, NEVER, WORLD, IGNORE);
    FAILS(MPI_ERR_PROC_ABORTED, code);
    FAILS(MPI_ERR_PROC_ABORTED, MPI_Send(bytes, 1, MPI_CHAR, victim, DATA, WORLD));
    printf("outlived %s in %.3f s\n", step, MPI_Wtime() - began);
}

static void regroup(void) {
    MPI_Group all, survivors;
    MPI_Comm comm;
    int sum;
    OK(MPI_Comm_group(WORLD, &all));
    OK(MPI_Group_incl(all, 2, (int[]){0, 1}, &survivors));
    OK(MPI_Comm_create_group(WORLD, survivors, 0, &comm));
    OK(MPI_Allreduce(&(int){1}, &sum, 1, MPI_INT, MPI_SUM, comm));
    CHECK(sum == 2);
}

int main(int argc, char **argv) {
    (void)run_cases;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(WORLD, &rank);
    if (!strcmp(argv[1], "return")) MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    peer = rank ^ 1;
    for (int victim = 2, got; victim < argc; victim++) {
        step = argv[victim];
        if (rank == victim) be_victim();
        if (rank == 0) outlive(victim);
        if (rank > 1) continue;
        OK(MPI_Sendrecv(&victim, 1, MPI_INT, peer, NEVER, &got, 1, MPI_INT, MPI_ANY_SOURCE, NEVER, WORLD, IGNORE));
        CHECK(got == victim);
    }
    regroup();
    OK(MPI_Finalize());
    printf("rank %d finished\n", rank);
}
