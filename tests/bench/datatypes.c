/* Times a ping-pong of scattered data, once described by a datatype and once packed by hand.
 *
 *     mpicc -O2 datatypes.c -o datatypes && mpiexec -n 2 ./datatypes [ITEMS...]
 *
 * A lead above 1 means that the datatype is faster. */
#include <mpi.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum shape { VECTOR, INDEXED, STRUCT, SHAPES };
enum { ROW = 4, MOST_ITEMS = 1 << 18, TRIALS = 9, ITEMS_PER_TRIAL = 1 << 21 };

struct particle {
    int id;
    double position[3];
    char kind;
};

static int rank, starts[MOST_ITEMS], lengths[MOST_ITEMS];
static union {
    struct particle particles[MOST_ITEMS];
    double doubles[8 * MOST_ITEMS];
    unsigned char bytes[64 * MOST_ITEMS];
} data;
static char packed[sizeof data];

/* Returns the packed length. Callers pass a constant direction, so each gets its own loops. */
static inline __attribute__((always_inline)) int by_hand(enum shape shape, int items, int pack) {
    char *at = packed;
#define MOVE(field) \
    (pack ? memcpy(at, &(field), sizeof(field)) : memcpy(&(field), at, sizeof(field)), \
     at += sizeof(field))
    if (shape == VECTOR)
        for (int i = 0; i < items; i++) MOVE(data.doubles[ROW * i]);
    if (shape == INDEXED)
        for (int i = 0; i < items; i++)
            for (int j = starts[i], end = j + lengths[i]; j < end; j++) MOVE(data.doubles[j]);
    if (shape == STRUCT)
        for (struct particle *p = data.particles; p < data.particles + items; p++)
            MOVE(p->id), MOVE(p->position), MOVE(p->kind);
    return at - packed;
}

static MPI_Datatype describe(enum shape shape, int items) {
    MPI_Datatype type, particle;
    if (shape == VECTOR) MPI_Type_vector(items, 1, ROW, MPI_DOUBLE, &type);
    if (shape == INDEXED) MPI_Type_indexed(items, lengths, starts, MPI_DOUBLE, &type);
    if (shape == STRUCT) {
        MPI_Aint offsets[] = {offsetof(struct particle, id), offsetof(struct particle, position),
                              offsetof(struct particle, kind)};
        MPI_Datatype types[] = {MPI_INT, MPI_DOUBLE, MPI_CHAR};
        MPI_Type_create_struct(3, (int[]){1, 3, 1}, offsets, types, &particle);
        MPI_Type_contiguous(items, particle, &type);
        MPI_Type_free(&particle);
    }
    MPI_Type_commit(&type);
    return type;
}

/* Seconds for one message. With the null datatype, it packs by hand. */
static double ping_pong(enum shape shape, int items, MPI_Datatype type) {
    int hops = 2 * ITEMS_PER_TRIAL / (items + 256), peer = 1 - rank, len = by_hand(shape, items, 1);
    MPI_Barrier(MPI_COMM_WORLD);
    double start = MPI_Wtime();
    for (int hop = 0; hop < hops; hop++) {
        int sending = hop % 2 == rank;
        if (type != MPI_DATATYPE_NULL && sending) {
            MPI_Send(&data, 1, type, peer, 0, MPI_COMM_WORLD);
        } else if (type != MPI_DATATYPE_NULL) {
            MPI_Recv(&data, 1, type, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
        } else if (sending) {
            MPI_Send(packed, by_hand(shape, items, 1), MPI_BYTE, peer, 0, MPI_COMM_WORLD);
        } else {
            MPI_Recv(packed, len, MPI_BYTE, peer, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            by_hand(shape, items, 0);
        }
    }
    return (MPI_Wtime() - start) / hops;
}

/* Ends the job unless the datatype sends just the bytes that packing by hand gives. */
static void verify(enum shape shape, int items, MPI_Datatype type) {
    for (size_t i = 0; i < sizeof data; i++) data.bytes[i] = i % 251;
    int len = by_hand(shape, items, 1);
    char *received = malloc(len);
    MPI_Sendrecv(&data, 1, type, 1 - rank, 0, received, len, MPI_PACKED, 1 - rank, 0,
                 MPI_COMM_WORLD, MPI_STATUS_IGNORE);
    if (memcmp(received, packed, len) != 0) {
        fputs("the datatype and the loop disagree\n", stderr);
        MPI_Abort(MPI_COMM_WORLD, 1);
    }
    free(received);
}

static int ascending(const void *a, const void *b) {
    return (*(double *)a > *(double *)b) - (*(double *)a < *(double *)b);
}

static double median(double *trials) {
    qsort(trials, TRIALS, sizeof *trials, ascending);
    return trials[TRIALS / 2];
}

static void compare(enum shape shape, int items) {
    MPI_Datatype type = describe(shape, items);
    double typed[TRIALS], manual[TRIALS];
    verify(shape, items, type);
    for (int trial = 0; trial < TRIALS; trial++) {
        typed[trial] = ping_pong(shape, items, type) * 1e6;
        manual[trial] = ping_pong(shape, items, MPI_DATATYPE_NULL) * 1e6;
    }
    if (rank == 0)
        printf("%-8s %7d %9d %12.3f %12.3f %5.2f\n", (char *[]){"vector", "indexed", "struct"}[shape],
               items, by_hand(shape, items, 1), median(typed), median(manual),
               median(manual) / median(typed));
    MPI_Type_free(&type);
}

int main(int argc, char **argv) {
    int size;
    MPI_Init(NULL, NULL);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    int is_valid = size == 2;
    for (int i = 1; i < argc; i++) is_valid &= atol(argv[i]) >= 1 && atol(argv[i]) <= MOST_ITEMS;
    if (!is_valid) {
        fprintf(stderr, "run this on 2 ranks, with 1 to %d items\n", MOST_ITEMS);
        MPI_Abort(MPI_COMM_WORLD, 2);
    }
    for (int i = 0, next = 0; i < MOST_ITEMS; i++) {
        starts[i] = next;
        lengths[i] = 1 + rand() % 4;
        next += lengths[i] + 1 + rand() % 3;
    }
    if (rank == 0) puts("shape      items     bytes  datatype us   by hand us  lead");
    for (enum shape shape = 0; shape < SHAPES; shape++) {
        for (int i = 1; i < argc; i++) compare(shape, atoi(argv[i]));
        for (int items = 8; argc == 1 && items <= MOST_ITEMS; items *= 32) compare(shape, items);
    }
    MPI_Finalize();
    return 0;
}
