/* Prints, for two ranks: 8-byte latency in microseconds, 8-byte messages per second, and MiB/s for
 * messages of 1 MiB from malloc and from MPI_Alloc_mem. Each is the median of many short trials. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
enum { MIB = 1 << 20, SHORT_WINDOW = 64, LONG_WINDOW = 8, ROUND_TRIPS = 10 };

static int rank, peer, bytes, window;
static char *buffer;

static void ping_pong(void) {
    for (int i = 0; i < 2 * ROUND_TRIPS; i++)
        if (i % 2 == rank) MPI_Send(buffer, 8, MPI_BYTE, peer, 0, WORLD);
        else MPI_Recv(buffer, 8, MPI_BYTE, peer, 0, WORLD, MPI_STATUS_IGNORE);
}

static void stream(void) {
    MPI_Request requests[SHORT_WINDOW];
    for (int i = 0; i < window; i++)
        if (rank == 0) MPI_Isend(buffer + i * bytes, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
        else MPI_Irecv(buffer + i * bytes, bytes, MPI_BYTE, peer, 0, WORLD, &requests[i]);
    MPI_Waitall(window, requests, MPI_STATUSES_IGNORE);
    if (rank == 0) MPI_Recv(NULL, 0, MPI_BYTE, peer, 1, WORLD, MPI_STATUS_IGNORE);
    else MPI_Send(NULL, 0, MPI_BYTE, peer, 1, WORLD);
}

static int by_value(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median_seconds(void (*trial)(void), int trials) {
    double seconds[trials];
    for (int i = 0; i < trials; i++) {
        double start = MPI_Wtime();
        trial();
        seconds[i] = MPI_Wtime() - start;
    }
    qsort(seconds, trials, sizeof *seconds, by_value);
    return seconds[trials / 2];
}

static double mib_per_second(char *memory) {
    buffer = memset(memory, 1, LONG_WINDOW * MIB), bytes = MIB, window = LONG_WINDOW;
    return LONG_WINDOW / median_seconds(stream, 15);
}

int main(int argc, char **argv) {
    char *plain = malloc(LONG_WINDOW * MIB), *allocated;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Alloc_mem(LONG_WINDOW * MIB, MPI_INFO_NULL, &allocated);
    peer = 1 - rank, buffer = plain, bytes = 8, window = SHORT_WINDOW;
    double latency = median_seconds(ping_pong, 1000) / (2 * ROUND_TRIPS) * 1e6;
    double rate = SHORT_WINDOW / median_seconds(stream, 500);
    double from_plain = mib_per_second(plain), from_allocated = mib_per_second(allocated);
    if (rank == 0) printf("%.2f %.0f %.1f %.1f\n", latency, rate, from_plain, from_allocated);
    MPI_Free_mem(allocated);
    return MPI_Finalize();
}
