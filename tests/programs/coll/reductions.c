/* Every reduction: both forms, each algorithm's lengths, in place, rank order and rounding. */
#include "check.h"
#include <pthread.h>

enum { MAX_RANKS = 16, GAP = 77 };

/* The map x -> scale * x + shift. Composing maps is associative but does not commute. */
typedef struct {
    unsigned scale, gap, shift;
} Map;

static View view;
static MPI_Datatype map_type;
static MPI_Op compose_op;
static pthread_t main_thread;
static int in_place;

static Map composed(Map first, Map then) {
    return (Map){first.scale * then.scale, GAP, first.shift * then.scale + then.shift};
}

static void compose(void *in, void *inout, int *count, MPI_Datatype *type) {
    CHECK(*type == map_type && pthread_equal(pthread_self(), main_thread));
    EACH(i, *count) {
        Map *out = (Map *)inout + i, map = composed(((Map *)in)[i], *out);
        out->scale = map.scale, out->shift = map.shift;
    }
}

static Map operand(int rank, int index) { return (Map){2 * (rank + index) + 3, GAP, rank * 1001 + index}; }

/* A rank's operands, or with a rank of -1 room for a result; one more guards the end. */
static Map *maps(int rank, int count) {
    Map *array = malloc((count + 1) * sizeof *array);
    EACH(i, count + 1) array[i] = operand(rank, i);
    return array;
}

/* `result` must be the operands of the first `ranks` ranks, from element `first` on. */
static void expect(const Map *result, int count, int ranks, int first) {
    EACH(i, count) {
        Map wanted = operand(0, first + i);
        for (int rank = 1; rank < ranks; rank++) wanted = composed(wanted, operand(rank, first + i));
        CHECK(memcmp(result + i, &wanted, sizeof wanted) == 0);
    }
}

typedef struct {
    Map *own, *result;
    void *send;
    int count;
} Buffers;

static Buffers buffers(int count, int may_be_in_place) {
    int is_in_place = in_place && may_be_in_place;
    Map *own = maps(view.rank, count);
    return (Buffers){own, maps(is_in_place ? view.rank : -1, count), is_in_place ? MPI_IN_PLACE : own, count};
}

static void release(Buffers b) {
    EACH(i, b.count) CHECK(b.own[i].shift == operand(view.rank, i).shift);
    CHECK(b.result[b.count].shift == operand(b.send == b.own ? -1 : view.rank, b.count).shift);
    free(b.own), free(b.result);
}

static void reduce(int count, int turn) {
    int ours = !view.inter || in_first_group() == turn % 2;
    int root = turn / 2 % (ours ? view.size : view.peers), is_root = ours && root == view.rank;
    Buffers b = buffers(count, is_root);
    EITHER(Reduce, Ireduce, b.send, is_root ? b.result : NULL, count, map_type, compose_op,
           root_argument(view, ours, root), view.comm);
    if (is_root) expect(b.result, count, view.peers, 0);
    release(b);
}

static void allreduce(int count) {
    Buffers b = buffers(count, 1);
    EITHER(Allreduce, Iallreduce, b.send, b.result, count, map_type, compose_op, view.comm);
    expect(b.result, count, view.peers, 0);
    release(b);
}

static void scans(int count) {
    Buffers b = buffers(count, 1);
    EITHER(Scan, Iscan, b.send, b.result, count, map_type, compose_op, view.comm);
    expect(b.result, count, view.rank + 1, 0);
    release(b);
    b = buffers(count, 1);
    EITHER(Exscan, Iexscan, b.send, b.result, count, map_type, compose_op, view.comm);
    if (view.rank > 0) expect(b.result, count, view.rank, 0);
    release(b);
}

static void reduce_scatters(int count) {
    /* A total that both groups of an intercommunicator can share out evenly. */
    int unit = view.size * view.peers, total = (count + unit - 1) / unit * unit, each = total / view.size;
    Buffers b = buffers(total, 1);
    EITHER(Reduce_scatter_block, Ireduce_scatter_block, b.send, b.result, each, map_type, compose_op, view.comm);
    expect(b.result, each, view.peers, view.rank * each);
    release(b);
    /* The last rank takes over part of the first's piece, or all of everyone's. */
    EACH(greedy, 2) {
        int counts[MAX_RANKS], first = 0, given = 0;
        EACH(rank, view.size - 1) given += counts[rank] = greedy ? 0 : rank ? each : each / 2;
        counts[view.size - 1] = total - given;
        EACH(rank, view.rank) first += counts[rank];
        b = buffers(total, 1);
        EITHER(Reduce_scatter, Ireduce_scatter, b.send, b.result, counts, map_type, compose_op, view.comm);
        expect(b.result, counts[view.rank], view.peers, first);
        release(b);
    }
}

static void on(MPI_Comm comm) {
    static const int counts[] = {0, 1, 23, 1000, 9001};
    int turn = 0;
    view = view_of(comm);
    EACH(i, COUNT(counts)) EACH(variant, view.inter ? 2 : 4) {
        immediate = variant & 1, in_place = variant >> 1;
        sprintf(situation, "inter %d, count %d, immediate %d, in place %d", view.inter, counts[i],
                immediate, in_place);
        EACH(again, 3) reduce(counts[i], turn++);
        allreduce(counts[i]);
        reduce_scatters(counts[i]);
        if (!view.inter) scans(counts[i]);
    }
    /* Long enough to go in several segments or rounds. */
    for (in_place = 0; in_place < 2 && !view.inter; in_place++) {
        immediate = in_place;
        scans(8200 * view.size);
        if (view.size <= 3) allreduce(32768 * view.size + 1), reduce(32768 * view.size + 1, 2);
    }
    MPI_Comm_free(&comm);
}

/* Sums whose rounding depends on their grouping have the same bits on every rank, at every length,
 * at every root and in either form. */
static void sums_have_the_same_bits(void) {
    enum { LONG = 20160, SHORT = 64 };
    static double own[LONG], sum[LONG], other[LONG];
    int each = LONG / world_size;
    srand(world_rank + 1);
    EACH(i, LONG) own[i] = (rand() - RAND_MAX / 2) / 3.0 * (1L << rand() % 40);
    MPI_Allreduce(own, sum, LONG, MPI_DOUBLE, MPI_SUM, WORLD);
    memcpy(other, sum, sizeof sum);
    MPI_Bcast(other, LONG, MPI_DOUBLE, 0, WORLD);
    CHECK(memcmp(other, sum, sizeof sum) == 0);
    for (immediate = 0; immediate < 2; immediate++) EACH(is_long, 2) {
        int count = is_long ? LONG : SHORT;
        EITHER(Allreduce, Iallreduce, own, memset(other, 0, sizeof other), count, MPI_DOUBLE, MPI_SUM, WORLD);
        CHECK(memcmp(other, sum, count * sizeof(double)) == 0);
        memset(other, 0, sizeof other);
        EACH(root, world_size) EITHER(Reduce, Ireduce, own, other, count, MPI_DOUBLE, MPI_SUM, root, WORLD);
        CHECK(memcmp(other, sum, count * sizeof(double)) == 0);
    }
    MPI_Reduce_scatter_block(own, other, each, MPI_DOUBLE, MPI_SUM, WORLD);
    CHECK(memcmp(other, sum + world_rank * each, each * sizeof(double)) == 0);
}

/* Many collectives at once, which outlive their communicator and their operation. */
static void many_under_way(void) {
    enum { MANY = 2000 };
    MPI_Request requests[MANY];
    Map results[MANY];
    MPI_Comm comm;
    MPI_Op op;
    MPI_Comm_dup(WORLD, &comm);
    MPI_Op_create(compose, 0, &op);
    EACH(i, MANY) {
        results[i] = operand(world_rank, i);
        MPI_Iallreduce(MPI_IN_PLACE, results + i, 1, map_type, op, comm, requests + i);
    }
    MPI_Op_free(&op);
    MPI_Comm_free(&comm);
    EACH(i, MANY) MPI_Wait(requests + (world_rank % 2 ? i : MANY - 1 - i), MPI_STATUS_IGNORE);
    expect(results, MANY, world_size, 0);
}

/* A collective goes on while a rank is blocked in a receive that depends on it. */
static void progress_inside_a_receive(void) {
    Map result = operand(world_rank, 0);
    MPI_Request request;
    MPI_Iallreduce(MPI_IN_PLACE, &result, 1, map_type, compose_op, WORLD, &request);
    if (world_rank > 0) MPI_Recv(NULL, 0, MPI_INT, world_rank - 1, 0, WORLD, MPI_STATUS_IGNORE);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    if (world_rank + 1 < world_size) MPI_Send(NULL, 0, MPI_INT, world_rank + 1, 0, WORLD);
    expect(&result, 1, world_size, 0);
}

int main(void) {
    begin();
    main_thread = pthread_self();
    MPI_Type_vector(2, 1, 2, MPI_UNSIGNED, &map_type);
    MPI_Type_commit(&map_type);
    MPI_Op_create(compose, 0, &compose_op);
    on(shuffled_world());
    if (world_size > 1) on(split_world());
    strcpy(situation, "on the world");
    sums_have_the_same_bits();
    many_under_way();
    progress_inside_a_receive();
    return end();
}
