/* The C twin of the blocking ping-pong in speed.rs. */

#include <mpi.h>
#include <stdint.h>
#include <stdio.h>

enum { ROUNDS = 40, TRIPS = 1000 };

int main(void)
{
    int rank;
    uint64_t word = 0;
    double best = 1;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    for (int round = 0; round < ROUNDS; round++) {
        MPI_Barrier(MPI_COMM_WORLD);
        double start = MPI_Wtime();
        for (int trip = 0; trip < TRIPS; trip++) {
            if (rank == 0)
                MPI_Send(&word, 1, MPI_UINT64_T, 1, 0, MPI_COMM_WORLD);
            MPI_Recv(&word, 1, MPI_UINT64_T, 1 - rank, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            if (rank == 1)
                MPI_Send(&word, 1, MPI_UINT64_T, 0, 0, MPI_COMM_WORLD);
        }
        double one_way = (MPI_Wtime() - start) / (2 * TRIPS);
        best = one_way < best ? one_way : best;
    }
    if (rank == 0)
        printf("%f\n", best * 1e9);
    return MPI_Finalize();
}
