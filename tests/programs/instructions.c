/* Has callgrind count the instructions of 8-byte sends and receives on rank 0.
 *
 * The ranks take turns through two named pipes, so that no call ever has to wait for a message. */
#include <fcntl.h>
#include <mpi.h>
#include <stdlib.h>
#include <unistd.h>
#include <valgrind/callgrind.h>

int main(int argc, char **argv) {
    int rank, batches = atoi(argv[1]), messages = atoi(argv[2]);
    int turn[2] = {open("turn0", O_RDWR), open("turn1", O_RDWR)};
    long word = 0;
    char baton = 0;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Barrier(MPI_COMM_WORLD);
    for (int batch = 0; batch < batches; batch++) {
        int is_first = rank == 1 && batch == 0;
        if (!is_first && read(turn[rank], &baton, 1) != 1) return 1;
        CALLGRIND_TOGGLE_COLLECT;
        for (int i = 0; i < messages && !is_first; i++)
            MPI_Recv(&word, 1, MPI_LONG, !rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        for (int i = 0; i < messages; i++) MPI_Send(&word, 1, MPI_LONG, !rank, 0, MPI_COMM_WORLD);
        CALLGRIND_TOGGLE_COLLECT;
        CALLGRIND_DUMP_STATS;
        if (write(turn[!rank], &baton, 1) != 1) return 1;
    }
    for (int i = 0; i < messages && rank == 1; i++)
        MPI_Recv(&word, 1, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    return MPI_Finalize();
}
