/* Bad arguments give their error class, and ranks that disagree on a length all come back. */
#include "check.h"

static int class_of(int code) {
    int class;
    MPI_Error_class(code, &class);
    return class;
}

#define REFUSED(class, call) CHECK(class_of(call) == MPI_ERR_##class)

static int in[64], out[64];

static void bad_collectives(MPI_Comm inter) {
    int counts[16] = {0, -1}, displs[16] = {0};
    REFUSED(COMM, EITHER(Barrier, Ibarrier, MPI_COMM_NULL));
    REFUSED(ROOT, EITHER(Bcast, Ibcast, in, 1, MPI_INT, world_size, WORLD));
    REFUSED(ROOT, EITHER(Bcast, Ibcast, in, 1, MPI_INT, MPI_ROOT, WORLD));
    REFUSED(COUNT, EITHER(Bcast, Ibcast, in, -1, MPI_INT, 0, WORLD));
    REFUSED(TYPE, EITHER(Bcast, Ibcast, in, 1, MPI_DATATYPE_NULL, 0, WORLD));
    REFUSED(BUFFER, EITHER(Bcast, Ibcast, NULL, 1, MPI_INT, 0, WORLD));
    REFUSED(BUFFER, EITHER(Allreduce, Iallreduce, out, MPI_IN_PLACE, 1, MPI_INT, MPI_SUM, WORLD));
    REFUSED(BUFFER, EITHER(Allreduce, Iallreduce, MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, inter));
    REFUSED(BUFFER, EITHER(Alltoall, Ialltoall, in, 1, MPI_INT, in, 1, MPI_INT, WORLD));
    REFUSED(BUFFER, EITHER(Allreduce, Iallreduce, in, in, 1, MPI_INT, MPI_SUM, WORLD));
    REFUSED(OP, EITHER(Allreduce, Iallreduce, out, in, 1, MPI_FLOAT, MPI_BAND, WORLD));
    REFUSED(OP, EITHER(Allreduce, Iallreduce, out, in, 1, MPI_INT, MPI_OP_NULL, WORLD));
    REFUSED(COMM, EITHER(Scan, Iscan, out, in, 1, MPI_INT, MPI_SUM, inter));
    REFUSED(COUNT, EITHER(Allgatherv, Iallgatherv, out, 0, MPI_INT, in, counts, displs, MPI_INT, WORLD));
    REFUSED(ARG, EITHER(Reduce_scatter, Ireduce_scatter, out, in, NULL, MPI_INT, MPI_SUM, WORLD));
    REFUSED(TOPOLOGY, EITHER(Neighbor_alltoall, Ineighbor_alltoall, out, 1, MPI_INT, in, 1, MPI_INT, WORLD));
}

static void bad_constructors(MPI_Comm inter) {
    MPI_Comm comm = WORLD, freed;
    MPI_Group world, group;
    MPI_Comm_group(WORLD, &world);
    REFUSED(COMM, MPI_Comm_free(&comm));
    MPI_Comm_dup(WORLD, &comm);
    freed = comm;
    MPI_Comm_free(&comm);
    REFUSED(COMM, MPI_Barrier(freed));
    REFUSED(ARG, MPI_Comm_split(WORLD, -5, 0, &comm));
    REFUSED(GROUP, MPI_Comm_create(MPI_COMM_SELF, world, &comm));
    REFUSED(TAG, MPI_Comm_create_group(WORLD, world, MPI_ANY_TAG, &comm));
    REFUSED(COMM, MPI_Intercomm_merge(WORLD, 0, &comm));
    REFUSED(COMM, MPI_Intercomm_create(WORLD, 0, WORLD, 0, 0, &comm));
    /* Only the leader can see that its arguments are bad, but the others do not wait for ever. */
    CHECK(class_of(MPI_Intercomm_create(WORLD, 0, WORLD, world_size, 0, &comm)) == (world_rank ? MPI_ERR_OTHER : MPI_ERR_RANK));
    REFUSED(RANK, MPI_Group_incl(world, 2, (int[]){1, 1}, &group));
    REFUSED(ARG, MPI_Group_range_excl(world, 1, (int[][3]){{0, 1, 0}}, &group));
    REFUSED(DIMS, MPI_Dims_create(7, 2, (int[]){2, 0}));
    REFUSED(ARG, MPI_Cart_create(WORLD, 1, (int[]){world_size + 1}, (int[]){0}, 0, &comm));
    REFUSED(COMM, MPI_Cart_create(inter, 1, (int[]){1}, (int[]){0}, 0, &comm));
    REFUSED(RANK, MPI_Graph_create(WORLD, 1, (int[]){1}, (int[]){1}, 0, &comm));
    REFUSED(TOPOLOGY, MPI_Cartdim_get(WORLD, in));
}

static void lengths_disagree(void) {
    int last = world_rank == world_size - 1, ones[16], displs[16];
    /* Those who get a broadcast at second hand fail too, rather than take cut data for whole. */
    in[2] = world_rank;
    CHECK(class_of(EITHER(Bcast, Ibcast, in, world_rank ? 2 : 3, MPI_INT, 0, WORLD)) == (world_rank ? MPI_ERR_TRUNCATE : MPI_SUCCESS));
    CHECK(in[2] == world_rank);
    REFUSED(TRUNCATE, EITHER(Allreduce, Iallreduce, out, in, 1 + last, MPI_INT, MPI_SUM, WORLD));
    CHECK(class_of(EITHER(Gather, Igather, out, 1 + last, MPI_INT, in, 1, MPI_INT, 0, WORLD)) == MPI_ERR_TRUNCATE || world_rank);
    /* Spare room in a scatter of varied blocks is a common habit, and harmless. */
    EACH(rank, world_size) ones[rank] = 1, displs[rank] = out[rank] = rank;
    CHECK(EITHER(Scatterv, Iscatterv, out, ones, displs, MPI_INT, in, 64, MPI_INT, 0, WORLD) == MPI_SUCCESS);
    CHECK(in[0] == world_rank);
    CHECK(MPI_Allreduce(ones, in, 1, MPI_INT, MPI_SUM, WORLD) == MPI_SUCCESS && in[0] == world_size);
}

int main(void) {
    begin();
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    MPI_Comm inter = split_world();
    for (immediate = 0; immediate < 2; immediate++) {
        sprintf(situation, "immediate %d", immediate);
        bad_collectives(inter);
        lengths_disagree();
    }
    bad_constructors(inter);
    return end();
}
