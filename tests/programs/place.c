/* Passes a token round the ring, then prints this rank's place in the job and its arguments. */
#include <mpi.h>
#include <stdio.h>

int main(int argc, char **argv) {
    int rank, size, token = -1, found, *appnum;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    MPI_Comm_get_attr(MPI_COMM_WORLD, MPI_APPNUM, &appnum, &found);
    MPI_Sendrecv(&rank, 1, MPI_INT, (rank + 1) % size, 0, &token, 1, MPI_INT, MPI_ANY_SOURCE, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    printf("%d of %d, app %d, after %d", rank, size, found ? *appnum : -1, token);
    for (int i = 1; i < argc; i++) printf(" <%s>", argv[i]);
    printf("\n");
    return MPI_Finalize();
}
