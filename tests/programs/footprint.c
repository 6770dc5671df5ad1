/* Passes a token round the ring, then prints the most memory that any rank has written, in KiB. */
#include <mpi.h>
#include <stdio.h>

static int written_kib(void) {
    char line[256];
    int total = 0, kib;
    FILE *status = fopen("/proc/self/status", "r");
    while (fgets(line, sizeof line, status))
        if (sscanf(line, "RssAnon: %d", &kib) == 1 || sscanf(line, "RssShmem: %d", &kib) == 1) total += kib;
    fclose(status);
    return total;
}

int main(int argc, char **argv) {
    int rank, size, hops = 0, most;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    if (rank > 0) MPI_Recv(&hops, 1, MPI_INT, rank - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    hops++;
    MPI_Send(&hops, 1, MPI_INT, (rank + 1) % size, 0, MPI_COMM_WORLD);
    if (rank == 0) MPI_Recv(&hops, 1, MPI_INT, size - 1, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    int own = written_kib();
    MPI_Reduce(&own, &most, 1, MPI_INT, MPI_MAX, 0, MPI_COMM_WORLD);
    if (rank == 0) printf("%d\n", most);
    MPI_Finalize();
    return rank == 0 && hops != size;
}
