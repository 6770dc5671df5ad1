/* Sends to itself and round a ring, then prints the CPUs it may use and the plugins it has loaded. */
#include <assert.h>
#include <mpi.h>
#include <stdio.h>
#include <string.h>

enum { COUNT = 20000 };

static void exchange(int rank, int to, int from) {
    static int out[COUNT], in[COUNT];
    for (int i = 0; i < COUNT; i++) out[i] = rank + i;
    MPI_Sendrecv(out, COUNT, MPI_INT, to, 0, in, COUNT, MPI_INT, from, 0, MPI_COMM_WORLD,
                 MPI_STATUS_IGNORE);
    for (int i = 0; i < COUNT; i++) assert(in[i] == from + i);
}

/* Prints the first line of a file that holds `wanted`, from there on. */
static void print_match(int rank, const char *path, const char *wanted) {
    char line[4096], *found = NULL;
    FILE *file = fopen(path, "r");
    while (!found && fgets(line, sizeof line, file)) found = strstr(line, wanted);
    if (found) printf("%d %s", rank, found);
    fclose(file);
}

int main(int argc, char **argv) {
    int rank, size;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    exchange(rank, rank, rank);
    exchange(rank, (rank + 1) % size, (rank + size - 1) % size);
    print_match(rank, "/proc/self/status", "Cpus_allowed_list:");
    print_match(rank, "/proc/self/maps", "mca_btl_");
    return MPI_Finalize();
}
