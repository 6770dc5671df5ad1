/* Rank 0 sends and finalizes at once, while rank 1 is late. Each mode is one argument. */
#include <assert.h>
#include <mpi.h>
#include <string.h>
#include <unistd.h>

enum { SHORT = 20000, WORDS = 64, LONG = 4 << 20 };
static int numbers[LONG], got[LONG];
static char attached[SHORT * (WORDS * sizeof(int) + MPI_BSEND_OVERHEAD)];

static void short_messages(int rank, int buffered) {
    if (rank == 0 && buffered) MPI_Buffer_attach(attached, sizeof attached);
    for (int i = 0; i < SHORT; i++) {
        if (rank == 0) (buffered ? MPI_Bsend : MPI_Send)(numbers + i, WORDS, MPI_INT, 1, 0, MPI_COMM_WORLD);
        else MPI_Recv(got + i, WORDS, MPI_INT, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    }
}

static void freed_requests(int rank) {
    MPI_Request request;
    if (rank == 0) MPI_Isend(numbers, LONG, MPI_INT, 1, 0, MPI_COMM_WORLD, &request);
    else MPI_Irecv(got, LONG, MPI_INT, 0, 0, MPI_COMM_WORLD, &request);
    MPI_Request_free(&request);
}

int main(int argc, char **argv) {
    int rank, freed = !strcmp(argv[1], "freed");
    for (int i = 0; i < LONG; i++) numbers[i] = i;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    if (rank == 1) usleep(300000);
    if (freed) freed_requests(rank);
    else short_messages(rank, !strcmp(argv[1], "buffered"));
    MPI_Finalize();
    assert(rank == 0 || !memcmp(got, numbers, (freed ? LONG : SHORT) * sizeof(int)));
}
