/* mishap END WAIT [talk]: rank 1 comes to END, while the others WAIT. With `talk`, ranks 0 and 1
 * first exchange a message, so that they have a link to lose. */
#include <mpi.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

static int is(const char *word, const char *name) { return strcmp(word, name) == 0; }

static void come_to(const char *end) {
    int code;
    printf("last words");
    if (sscanf(end, "exit=%d", &code) == 1) exit(code);
    if (sscanf(end, "abort=%d", &code) == 1) MPI_Abort(MPI_COMM_WORLD, code);
    if (sscanf(end, "return=%d", &code) == 1) exit(MPI_Finalize() + code);
    setrlimit(RLIMIT_CORE, &(struct rlimit){0, 0});
    raise(SIGSEGV);
}

int main(int argc, char **argv) {
    int rank, word = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (argc > 3 && rank < 2)
        MPI_Sendrecv_replace(&word, 1, MPI_INT, !rank, 0, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (rank == 1) come_to(argv[1]);

    if (is(argv[2], "leave")) return 0;
    if (is(argv[2], "compute")) pause();
    if (is(argv[2], "receive")) MPI_Recv(&word, 1, MPI_INT, 1, 1, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    MPI_Finalize();
    usleep(20000);
    printf("rank %d finished\n", rank);
    return 0;
}
