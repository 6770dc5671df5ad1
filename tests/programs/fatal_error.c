/* Rank 0 makes the mistake that the argument names, while any other rank waits for it. */
#include <mpi.h>
#include <string.h>

int main(int argc, char **argv) {
    int rank, words[2] = {0};
    MPI_Comm world = MPI_COMM_WORLD;
    MPI_Request requests[2];
    MPI_Win window;
#define MISTAKE(name) if (strcmp(argv[1], name) == 0)
    MISTAKE("early") MPI_Comm_rank(world, &rank);
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(world, &rank);
    if (rank != 0) MPI_Recv(words, 1, MPI_INT, 0, 0, world, MPI_STATUS_IGNORE);
    MISTAKE("rank") MPI_Send(words, 1, MPI_INT, 99, 0, world);
    MISTAKE("tag") MPI_Sendrecv(words, 1, MPI_INT, 0, 0, words + 1, 1, MPI_INT, 0, -9, world, NULL);
    MISTAKE("count") MPI_Irecv(words, -3, MPI_INT, 0, 0, world, requests);
    MISTAKE("handle") MPI_Send(words, 1, MPI_DATATYPE_NULL, 0, 0, world);
    MISTAKE("unsupported") MPI_Win_create_dynamic(MPI_INFO_NULL, world, &window);
    MISTAKE("twice") MPI_Init(&argc, &argv);
    MISTAKE("truncation") {
        MPI_Irecv(&rank, 1, MPI_INT, 0, 5, world, &requests[0]);
        MPI_Irecv(NULL, 0, MPI_INT, 0, 6, world, &requests[1]);
        MPI_Send(words, 2, MPI_INT, 0, 5, world);
        MPI_Waitall(2, requests, MPI_STATUSES_IGNORE);
    }
    MPI_Finalize();
    MISTAKE("late") MPI_Wait(requests, MPI_STATUS_IGNORE);
    return 0;
}
