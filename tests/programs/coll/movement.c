/* Every collective that moves data: both forms, each algorithm's lengths, in place, with layouts
 * that differ between ranks and sides, on intracommunicators and intercommunicators. */
#include "check.h"

enum { GAP = -1, MAX_RANKS = 16 };

/* Blocks of ints that lie `stride` apart, with gaps that must stay as they are. */
typedef struct {
    int *ints, stride, length;
    MPI_Datatype type;
    int counts[MAX_RANKS], displs[MAX_RANKS], byte_displs[MAX_RANKS];
    MPI_Datatype types[MAX_RANKS];
} Blocks;

static View view;
static MPI_Datatype spaced_int;
static int length, varied, strided, in_place;

static int value(int from, int to, int index) { return (from * MAX_RANKS + to) << 20 | index; }

/* The length of the block between two ranks. Varied ones are sometimes empty. */
static int length_between(int a, int b) { return varied ? length * ((a + b + 1) % 3) / 2 : length; }

/* Block `i` has the length between `i` and `other`. Varied blocks lie in reverse, with holes. */
static Blocks blocks(int count, int other, int side) {
    Blocks b = {.stride = strided && (world_rank + side) % 2 ? 2 : 1};
    b.type = b.stride == 1 ? MPI_INT : spaced_int;
    EACH(i, count) {
        b.counts[i] = length_between(i, other);
        b.displs[i] = varied ? (count - 1 - i) * (length + 1) : i * length;
        b.byte_displs[i] = b.displs[i] * b.stride * sizeof(int);
        b.types[i] = b.type;
    }
    b.length = count * (length + 1) * b.stride;
    b.ints = memset(malloc(b.length * sizeof(int)), GAP, b.length * sizeof(int));
    return b;
}

static void fill(Blocks *b, int block, int from, int to) {
    int *first = b->ints + b->displs[block] * b->stride;
    EACH(i, b->counts[block]) first[i * b->stride] = value(from, to, i);
}

/* Checks a block and wipes it, so that `release` can see any write outside the blocks. */
static void expect(Blocks *b, int block, int from, int to) {
    int *first = b->ints + b->displs[block] * b->stride;
    EACH(i, b->counts[block]) {
        CHECK(first[i * b->stride] == value(from, to, i));
        first[i * b->stride] = GAP;
    }
}

static void release(Blocks *b) {
    EACH(i, b->length) CHECK(b->ints[i] == GAP);
    free(b->ints);
}

static void bcast(int root, int is_root, int argument) {
    Blocks data = blocks(1, 0, 0);
    if (is_root) fill(&data, 0, root, 0);
    EITHER(Bcast, Ibcast, data.ints, data.counts[0], data.type, argument, view.comm);
    if (argument != MPI_PROC_NULL) expect(&data, 0, root, 0);
    release(&data);
}

static void gather(int root, int is_root, int argument) {
    Blocks own = blocks(1, view.rank, 0), all = blocks(view.peers, 0, 1);
    void *send = in_place && is_root ? MPI_IN_PLACE : own.ints, *receive = is_root ? all.ints : NULL;
    fill(&own, 0, view.rank, root);
    if (send == MPI_IN_PLACE) fill(&all, root, root, root);
    if (varied)
        EITHER(Gatherv, Igatherv, send, own.counts[0], own.type, receive, is_root ? all.counts : NULL,
               is_root ? all.displs : NULL, all.type, argument, view.comm);
    else
        EITHER(Gather, Igather, send, length, own.type, receive, length, all.type, argument, view.comm);
    expect(&own, 0, view.rank, root);
    if (is_root) EACH(from, view.peers) expect(&all, from, from, root);
    release(&own), release(&all);
}

static void scatter(int root, int is_root, int argument) {
    Blocks own = blocks(1, view.rank, 0), all = blocks(view.peers, 0, 1);
    void *receive = in_place && is_root ? MPI_IN_PLACE : own.ints, *send = is_root ? all.ints : NULL;
    if (is_root) EACH(to, view.peers) fill(&all, to, root, to);
    if (varied)
        EITHER(Scatterv, Iscatterv, send, all.counts, all.displs, all.type, receive, own.counts[0],
               own.type, argument, view.comm);
    else
        EITHER(Scatter, Iscatter, send, length, all.type, receive, length, own.type, argument, view.comm);
    if (argument >= 0 && receive != MPI_IN_PLACE) expect(&own, 0, root, view.rank);
    if (is_root) EACH(to, view.peers) expect(&all, to, root, to);
    release(&own), release(&all);
}

static void allgather(void) {
    Blocks own = blocks(1, view.rank, 0), all = blocks(view.peers, 0, 1);
    void *send = in_place ? MPI_IN_PLACE : own.ints;
    fill(&own, 0, view.rank, 0);
    if (in_place) fill(&all, view.rank, view.rank, 0);
    if (varied)
        EITHER(Allgatherv, Iallgatherv, send, own.counts[0], own.type, all.ints, all.counts, all.displs,
               all.type, view.comm);
    else
        EITHER(Allgather, Iallgather, send, length, own.type, all.ints, length, all.type, view.comm);
    expect(&own, 0, view.rank, 0);
    EACH(from, view.peers) expect(&all, from, from, 0);
    release(&own), release(&all);
}

static void alltoall(int typed) {
    Blocks out = blocks(view.peers, view.rank, 0), in = blocks(view.peers, view.rank, 1);
    void *send = in_place ? MPI_IN_PLACE : out.ints;
    EACH(to, view.peers) fill(in_place ? &in : &out, to, view.rank, to);
    if (typed)
        EITHER(Alltoallw, Ialltoallw, send, out.counts, out.byte_displs, out.types, in.ints, in.counts,
               in.byte_displs, in.types, view.comm);
    else if (varied)
        EITHER(Alltoallv, Ialltoallv, send, out.counts, out.displs, out.type, in.ints, in.counts,
               in.displs, in.type, view.comm);
    else
        EITHER(Alltoall, Ialltoall, send, length, out.type, in.ints, length, in.type, view.comm);
    if (!in_place) EACH(to, view.peers) expect(&out, to, view.rank, to);
    EACH(from, view.peers) expect(&in, from, from, view.rank);
    release(&out), release(&in);
}

/* `turn` picks the root, and on an intercommunicator its group. */
static void all_collectives(int turn) {
    int ours = !view.inter || in_first_group() == turn % 2;
    int root = turn / 2 % (ours ? view.size : view.peers);
    int is_root = ours && root == view.rank, argument = root_argument(view, ours, root);
    sprintf(situation, "inter %d, length %d, root %d, immediate %d, varied %d, strided %d, in place %d",
            view.inter, length, root, immediate, varied, strided, in_place);
    bcast(root, is_root, argument);
    gather(root, is_root, argument);
    scatter(root, is_root, argument);
    allgather();
    alltoall(0);
    if (varied) alltoall(1);
}

static void on(MPI_Comm comm) {
    static const int lengths[] = {0, 1, 61, 700, 9001};
    int turn = 0;
    view = view_of(comm);
    EACH(i, COUNT(lengths)) EACH(variant, view.inter ? 8 : 16) {
        length = lengths[i];
        immediate = variant & 1, varied = variant >> 1 & 1, strided = variant >> 2 & 1;
        in_place = variant >> 3;
        all_collectives(turn += 1 + variant % 3);
    }
    /* Only a broadcast changes its algorithm past those lengths. */
    length = 100003, varied = 0;
    for (strided = 0; strided < 2; strided++) {
        int ours = !view.inter || in_first_group(), root = ours ? view.size - 1 : view.peers - 1;
        immediate = strided;
        bcast(root, ours && root == view.rank, root_argument(view, ours, root));
    }
    MPI_Comm_free(&comm);
}

/* No rank leaves a barrier before the last, which is late, has sent its message. */
static void barrier_holds_everyone(MPI_Comm comm) {
    MPI_Request arrival;
    int early = 0, last = world_size - 1;
    if (world_rank == last) EACH(rank, last) MPI_Recv(NULL, 0, MPI_INT, rank, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Ibarrier(comm, &arrival);
    if (world_rank != last) {
        EACH(i, 100) if (!early) MPI_Test(&arrival, &early, MPI_STATUS_IGNORE);
        CHECK(!early);
        MPI_Send(NULL, 0, MPI_INT, last, 0, WORLD);
    }
    MPI_Wait(&arrival, MPI_STATUS_IGNORE);
    MPI_Comm_free(&comm);
}

int main(void) {
    begin();
    MPI_Type_create_resized(MPI_INT, 0, 2 * sizeof(int), &spaced_int);
    MPI_Type_commit(&spaced_int);
    on(shuffled_world());
    barrier_holds_everyone(shuffled_world());
    if (world_size > 1) on(split_world()), barrier_holds_everyone(split_world());
    return end();
}
