/* Times each blocking collective at 8 B, 8 KiB and 1 MiB for each rank. It builds against any MPI.
 *
 *     mpicc -O2 collectives.c -o collectives && mpirun -n 2 ./collectives [NAME...]
 *
 * A line gives the collective, the bytes, and the microseconds that one call takes on the slowest
 * rank: the median of several batches of calls made back to back. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define D MPI_DOUBLE
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { BATCHES = 7, LONGEST = 1 << 20 };
static const double BATCH_SECONDS = 0.01;

static double *out, *in;
static int n, *counts, *displs, *byte_displs;
static MPI_Datatype *types;

#define COLLECTIVES(X) \
    X(Barrier, WORLD) \
    X(Bcast, out, n, D, 0, WORLD) \
    X(Gather, out, n, D, in, n, D, 0, WORLD) \
    X(Gatherv, out, n, D, in, counts, displs, D, 0, WORLD) \
    X(Scatter, out, n, D, in, n, D, 0, WORLD) \
    X(Scatterv, out, counts, displs, D, in, n, D, 0, WORLD) \
    X(Allgather, out, n, D, in, n, D, WORLD) \
    X(Allgatherv, out, n, D, in, counts, displs, D, WORLD) \
    X(Alltoall, out, n, D, in, n, D, WORLD) \
    X(Alltoallv, out, counts, displs, D, in, counts, displs, D, WORLD) \
    X(Alltoallw, out, counts, byte_displs, types, in, counts, byte_displs, types, WORLD) \
    X(Reduce, out, in, n, D, MPI_SUM, 0, WORLD) \
    X(Allreduce, out, in, n, D, MPI_SUM, WORLD) \
    X(Reduce_scatter, out, in, counts, D, MPI_SUM, WORLD) \
    X(Reduce_scatter_block, out, in, n, D, MPI_SUM, WORLD) \
    X(Scan, out, in, n, D, MPI_SUM, WORLD) \
    X(Exscan, out, in, n, D, MPI_SUM, WORLD)

#define REPEAT(name, ...) \
    static void repeat_##name(long calls) { \
        while (calls--) MPI_##name(__VA_ARGS__); \
    }
COLLECTIVES(REPEAT)

#define ENTRY(name, ...) {#name, repeat_##name},
static const struct {
    const char *name;
    void (*repeat)(long calls);
} collectives[] = {COLLECTIVES(ENTRY)};

static double seconds_for(void (*repeat)(long), long calls) {
    MPI_Barrier(WORLD);
    double seconds = -MPI_Wtime();
    repeat(calls);
    seconds += MPI_Wtime();
    MPI_Allreduce(MPI_IN_PLACE, &seconds, 1, D, MPI_MAX, WORLD);
    return seconds;
}

static int ascending(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

static double seconds_per_call(void (*repeat)(long)) {
    double batches[BATCHES];
    long calls = 2;
    seconds_for(repeat, calls);
    while (seconds_for(repeat, calls) < BATCH_SECONDS) calls *= 2;
    for (int i = 0; i < BATCHES; i++) batches[i] = seconds_for(repeat, calls);
    qsort(batches, BATCHES, sizeof *batches, ascending);
    return batches[BATCHES / 2] / calls;
}

static int is_chosen(const char *name, int argc, char **argv) {
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], name) == 0) return 1;
    return argc == 1;
}

static double *filled(size_t bytes) {
    double *array = aligned_alloc(4096, bytes);
    for (size_t i = 0; i < bytes / sizeof *array; i++) array[i] = i;
    return array;
}

int main(int argc, char **argv) {
    static const int sizes[] = {8, 8 << 10, LONGEST};
    int rank, ranks;
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    out = filled((size_t)ranks * LONGEST), in = filled((size_t)ranks * LONGEST);
    counts = malloc(3 * ranks * sizeof *counts), displs = counts + ranks, byte_displs = displs + ranks;
    types = malloc(ranks * sizeof *types);
    for (int c = 0; c < COUNT(collectives); c++) {
        int has_data = collectives[c].repeat != repeat_Barrier;
        if (!is_chosen(collectives[c].name, argc, argv)) continue;
        for (int s = 0; s < (has_data ? COUNT(sizes) : 1); s++) {
            n = sizes[s] / sizeof(double);
            for (int r = 0; r < ranks; r++)
                counts[r] = n, displs[r] = r * n, byte_displs[r] = r * sizes[s], types[r] = D;
            double micros = seconds_per_call(collectives[c].repeat) * 1e6;
            if (rank == 0) printf("%-20s %8d %10.3f\n", collectives[c].name, has_data * sizes[s], micros);
        }
    }
    return MPI_Finalize();
}
