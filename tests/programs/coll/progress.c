/* A non-blocking collective finishes on the last rank while all the others make no call. They wait
 * for a file, which that rank makes in the folder that the argument names. */
#include "check.h"
#include <unistd.h>

static void overlap(const char *folder, int count) {
    char done[4096];
    int *numbers = malloc(count * sizeof *numbers), last = world_size - 1;
    MPI_Request request;
    snprintf(done, sizeof done, "%s/%d", folder, count);
    EACH(i, count) numbers[i] = i;
    /* The last rank starts late, so that the others cannot get far inside their own first call. */
    if (world_rank == last) EACH(rank, last) MPI_Recv(NULL, 0, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Iallreduce(MPI_IN_PLACE, numbers, count, MPI_INT, MPI_SUM, WORLD, &request);
    if (world_rank != last) {
        MPI_Send(NULL, 0, MPI_INT, last, 0, WORLD);
        while (access(done, F_OK) != 0) usleep(1000);
    }
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    EACH(i, count) CHECK(numbers[i] == i * world_size);
    if (world_rank == last) fclose(fopen(done, "w"));
    free(numbers);
}

int main(int argc, char **argv) {
    begin();
    overlap(argv[1], 1);
    overlap(argv[1], 1 << 18);
    return end();
}
