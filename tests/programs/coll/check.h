/* What the tests of collectives and communicators share. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))
#define EACH(i, n) for (int i = 0; i < (n); i++)

static int world_rank, world_size;
/* Says which case is running, for the message of a failure. */
static char situation[200];
/* Whether EITHER takes the non-blocking form. */
static int immediate __attribute__((unused));

#define CHECK(condition) \
    do { \
        if (!(condition)) { \
            fprintf(stderr, "%s:%d: rank %d of %d: not %s (%s)\n", __FILE__, __LINE__, world_rank, \
                    world_size, #condition, situation); \
            MPI_Abort(WORLD, 1); \
        } \
    } while (0)

/* Calls a collective in one of its two forms, and gives its error code. */
#define EITHER(blocking, nonblocking, ...) \
    ({ \
        MPI_Request request; \
        int code = immediate ? MPI_##nonblocking(__VA_ARGS__, &request) : MPI_##blocking(__VA_ARGS__); \
        immediate && code == MPI_SUCCESS ? MPI_Wait(&request, MPI_STATUS_IGNORE) : code; \
    })

/* A communicator as one rank sees it. Peers are the remote group, or else its own. */
typedef struct {
    MPI_Comm comm;
    int inter, rank, size, peers;
} View;

static inline View view_of(MPI_Comm comm) {
    View view = {.comm = comm};
    MPI_Comm_test_inter(comm, &view.inter);
    MPI_Comm_rank(comm, &view.rank);
    MPI_Comm_size(comm, &view.size);
    (view.inter ? MPI_Comm_remote_size : MPI_Comm_size)(comm, &view.peers);
    return view;
}

/* The world in an order that is not evenly spaced: odd ranks first. */
static inline MPI_Comm shuffled_world(void) {
    MPI_Comm comm;
    MPI_Comm_split(WORLD, 0, -(world_rank % 2), &comm);
    return comm;
}

/* The first group of `split_world` is the smaller: about a third of the world. */
static inline int first_group_size(void) { return (world_size + 1) / 3; }
static inline int in_first_group(void) { return world_rank < first_group_size(); }

/* An intercommunicator between two parts of a world of two ranks or more. */
static inline MPI_Comm split_world(void) {
    MPI_Comm half, inter;
    MPI_Comm_split(WORLD, in_first_group(), 0, &half);
    MPI_Intercomm_create(half, 0, WORLD, in_first_group() ? first_group_size() : 0, 7, &inter);
    MPI_Comm_free(&half);
    return inter;
}

/* The root argument for the rank `root` of the group that `ours` says is the caller's or not. */
static inline int root_argument(View view, int ours, int root) {
    return !view.inter || !ours ? root : root == view.rank ? MPI_ROOT : MPI_PROC_NULL;
}

static inline void begin(void) {
    int provided;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &world_rank);
    MPI_Comm_size(WORLD, &world_size);
}

static inline int end(void) {
    MPI_Finalize();
    if (world_rank == 0) puts("passed");
    return 0;
}
