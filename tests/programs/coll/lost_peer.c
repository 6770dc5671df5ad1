/* One rank dies. On every other, collectives that need it fail, and the rest still work. */
#include "check.h"
#include <signal.h>

int main(void) {
    enum { LONG = 1200000 };
    static int in[LONG], out[LONG];
    MPI_Comm survivors;
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_split(WORLD, world_rank == 1, 0, &survivors);
    /* The victim waits to hear that every rank is past the last step that must succeed. */
    MPI_Gather(NULL, 0, MPI_INT, NULL, 0, MPI_INT, 1, WORLD);
    if (world_rank == 1) raise(SIGKILL);
    for (immediate = 0; immediate < 2; immediate++) {
        CHECK(EITHER(Barrier, Ibarrier, WORLD) != MPI_SUCCESS);
        CHECK(EITHER(Bcast, Ibcast, in, 1, MPI_INT, 1, WORLD) != MPI_SUCCESS);
        CHECK(EITHER(Allreduce, Iallreduce, out, in, 1, MPI_INT, MPI_SUM, WORLD) != MPI_SUCCESS);
        CHECK(EITHER(Allreduce, Iallreduce, out, in, LONG, MPI_INT, MPI_SUM, WORLD) != MPI_SUCCESS);
        CHECK(EITHER(Allgather, Iallgather, out, LONG / 8, MPI_INT, in, LONG / 8, MPI_INT, WORLD) != MPI_SUCCESS);
    }
    CHECK(MPI_Allreduce(&world_rank, in, 1, MPI_INT, MPI_SUM, survivors) == MPI_SUCCESS);
    CHECK(in[0] == world_size * (world_size - 1) / 2 - 1);
    return end();
}
