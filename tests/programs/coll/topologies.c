/* Grids, graphs and distributed graphs, and the collectives among their neighbours. */
#include "check.h"

enum { MOST = 16, UNTOUCHED = -1 };

/* Block `i` must come from `sources[i]`, and be the one that it numbers `slots[i]`. */
static void exchange(MPI_Comm comm, int degree, const int *sources, const int *slots) {
    int out[MOST], in[MOST], ones[MOST], displs[MOST];
    MPI_Aint offsets[MOST];
    MPI_Datatype types[MOST];
    EACH(i, MOST) {
        out[i] = world_rank * MOST + i, ones[i] = 1, displs[i] = i;
        offsets[i] = i * sizeof(int), types[i] = MPI_INT;
    }
    for (immediate = 0; immediate < 2; immediate++) EACH(call, 5) {
        sprintf(situation, "degree %d, call %d, immediate %d", degree, call, immediate);
        memset(in, UNTOUCHED, sizeof in);
        if (call == 0) EITHER(Neighbor_allgather, Ineighbor_allgather, out, 1, MPI_INT, in, 1, MPI_INT, comm);
        if (call == 1) EITHER(Neighbor_allgatherv, Ineighbor_allgatherv, out, 1, MPI_INT, in, ones, displs, MPI_INT, comm);
        if (call == 2) EITHER(Neighbor_alltoall, Ineighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, comm);
        if (call == 3) EITHER(Neighbor_alltoallv, Ineighbor_alltoallv, out, ones, displs, MPI_INT, in, ones, displs, MPI_INT, comm);
        if (call == 4) EITHER(Neighbor_alltoallw, Ineighbor_alltoallw, out, ones, offsets, types, in, ones, offsets, types, comm);
        EACH(i, MOST) {
            int is_sent = i < degree && sources[i] != MPI_PROC_NULL;
            CHECK(in[i] == (is_sent ? sources[i] * MOST + (call < 2 ? 0 : slots[i]) : UNTOUCHED));
        }
    }
    MPI_Comm_free(&comm);
}

static int kind_of(MPI_Comm comm) {
    int kind;
    MPI_Topo_test(comm, &kind);
    return kind;
}

/* With few ranks, both neighbours along a periodic axis are the same process. */
static void grid(int periodic) {
    int dims[2] = {0}, periods[2] = {periodic, 1}, coords[2], around[4], rank;
    MPI_Comm comm, row, copy;
    MPI_Dims_create(world_size, 2, dims);
    MPI_Cart_create(WORLD, 2, dims, periods, 0, &comm);
    MPI_Cart_get(comm, 2, dims, periods, coords);
    CHECK(dims[0] * dims[1] == world_size && periods[0] == periodic);
    CHECK(coords[0] * dims[1] + coords[1] == world_rank);
    MPI_Cart_rank(comm, (int[]){coords[0], coords[1] - 3 * dims[1]}, &rank);
    CHECK(rank == world_rank);
    EACH(axis, 2) MPI_Cart_shift(comm, axis, 1, around + 2 * axis, around + 2 * axis + 1);
    CHECK(around[0] == (periodic || coords[0] ? (world_rank + world_size - dims[1]) % world_size : MPI_PROC_NULL));
    CHECK(around[3] == coords[0] * dims[1] + (coords[1] + 1) % dims[1]);
    MPI_Cart_sub(comm, (int[]){0, 1}, &row);
    CHECK(kind_of(row) == MPI_CART && view_of(row).size == dims[1] && view_of(row).rank == coords[1]);
    MPI_Comm_dup(comm, &copy);
    exchange(copy, 4, around, (int[]){1, 0, 3, 2});
}

static void grid_smaller_than_the_world(void) {
    MPI_Comm comm;
    MPI_Cart_create(WORLD, 0, NULL, NULL, 0, &comm);
    CHECK(world_rank ? comm == MPI_COMM_NULL : view_of(comm).size == 1);
    MPI_Cart_create(WORLD, 2, (int[]){2, 0}, (int[]){1, 1}, 0, &comm);
    CHECK(comm == MPI_COMM_NULL);
}

/* A star with rank 0 in the middle. */
static void graph(void) {
    int rays = world_size - 1, index[MOST], edges[2 * MOST] = {0}, neighbors[MOST], slots[MOST], degree;
    MPI_Comm comm;
    EACH(rank, world_size) index[rank] = rays + rank;
    EACH(ray, rays) edges[ray] = ray + 1;
    MPI_Graph_create(WORLD, world_size, index, edges, 0, &comm);
    MPI_Graph_neighbors_count(comm, world_rank, &degree);
    MPI_Graph_neighbors(comm, world_rank, MOST, neighbors);
    CHECK(kind_of(comm) == MPI_GRAPH && degree == (world_rank ? 1 : rays));
    EACH(i, degree) slots[i] = world_rank ? world_rank - 1 : 0;
    exchange(comm, degree, neighbors, slots);
}

/* A one-way ring, described by each rank for itself or by the last for all. */
static void distributed_graph(int adjacent) {
    int previous = (world_rank + world_size - 1) % world_size, next = (world_rank + 1) % world_size;
    int starts[MOST], ones[MOST], ends[MOST], in, out, weighted, source, destination, weights[2];
    MPI_Comm comm;
    EACH(rank, world_size) starts[rank] = rank, ones[rank] = 1, ends[rank] = (rank + 1) % world_size;
    if (adjacent)
        MPI_Dist_graph_create_adjacent(WORLD, 1, &previous, &previous, 1, &next, &world_rank, MPI_INFO_NULL, 0, &comm);
    else
        MPI_Dist_graph_create(WORLD, next ? 0 : world_size, starts, ones, ends, next ? MPI_WEIGHTS_EMPTY : starts,
                              MPI_INFO_NULL, 0, &comm);
    MPI_Dist_graph_neighbors_count(comm, &in, &out, &weighted);
    CHECK(kind_of(comm) == MPI_DIST_GRAPH && in == 1 && out == 1 && weighted);
    MPI_Dist_graph_neighbors(comm, 1, &source, weights, 1, &destination, weights + 1);
    CHECK(source == previous && destination == next && weights[0] == previous && weights[1] == world_rank);
    exchange(comm, 1, &previous, (int[]){0});
}

int main(void) {
    begin();
    CHECK(kind_of(WORLD) == MPI_UNDEFINED);
    EACH(variant, 2) grid(variant), distributed_graph(variant);
    grid_smaller_than_the_world();
    graph();
    return end();
}
