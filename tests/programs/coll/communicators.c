/* Making communicators in every way, from several threads at once, and in great numbers. */
#include "check.h"
#include <pthread.h>

static MPI_Group world_group;

static int comparison(MPI_Comm a, MPI_Comm b) {
    int result;
    MPI_Comm_compare(a, b, &result);
    return result;
}

/* Checks that the peers of `comm` are `count` world ranks from `first` on, then frees it. */
static void expect_peers(MPI_Comm comm, int first, int stride, int count) {
    int peers[count];
    CHECK(comm != MPI_COMM_NULL && view_of(comm).peers == count);
    MPI_Allgather(&world_rank, 1, MPI_INT, peers, 1, MPI_INT, comm);
    EACH(i, count) CHECK(peers[i] == first + i * stride);
    MPI_Comm_free(&comm);
    CHECK(comm == MPI_COMM_NULL);
}

static MPI_Group range(int first, int last, int stride) {
    MPI_Group group;
    MPI_Group_range_incl(world_group, 1, (int[][3]){{first, last, stride}}, &group);
    return group;
}

static void groups(void) {
    MPI_Group even = range(0, world_size - 1, 2), odd, both, none;
    int result, translated[2];
    MPI_Group_difference(world_group, even, &odd);
    MPI_Group_union(odd, even, &both);
    MPI_Group_intersection(odd, even, &none);
    MPI_Group_compare(both, world_group, &result);
    CHECK(none == MPI_GROUP_EMPTY && result == (world_size > 1 ? MPI_SIMILAR : MPI_IDENT));
    MPI_Group_rank(odd, &result);
    CHECK(result == (world_rank % 2 ? world_rank / 2 : MPI_UNDEFINED));
    MPI_Group_translate_ranks(world_group, 2, (int[]){0, MPI_PROC_NULL}, both, translated);
    CHECK(translated[0] == world_size / 2 && translated[1] == MPI_PROC_NULL);
    MPI_Group_free(&none);
    CHECK(none == MPI_GROUP_NULL);
}

static void intracommunicators(void) {
    int parity = world_rank % 2, alike = (world_size + 1 - parity) / 2;
    MPI_Group own = range(parity, world_size - 1, 2);
    MPI_Comm comm;
    MPI_Comm_dup(WORLD, &comm);
    CHECK(comparison(comm, comm) == MPI_IDENT && comparison(comm, WORLD) == MPI_CONGRUENT);
    expect_peers(comm, 0, 1, world_size);
    MPI_Comm_split(WORLD, world_rank ? 5 : MPI_UNDEFINED, -world_rank, &comm);
    if (world_rank) expect_peers(comm, world_size - 1, -1, world_size - 1);
    else CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_split_type(WORLD, MPI_COMM_TYPE_SHARED, -world_rank, MPI_INFO_NULL, &comm);
    CHECK(comparison(comm, WORLD) == (world_size > 1 ? MPI_SIMILAR : MPI_CONGRUENT));
    expect_peers(comm, world_size - 1, -1, world_size);
    MPI_Comm_create(WORLD, own, &comm);
    expect_peers(comm, parity, 2, alike);
    MPI_Comm_create_group(WORLD, own, 3, &comm);
    expect_peers(comm, parity, 2, alike);
    MPI_Comm_create_from_group(own, "parity", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    expect_peers(comm, parity, 2, alike);
}

static void intercommunicators(void) {
    int cut = first_group_size(), first = in_first_group();
    int remote_start = first ? cut : 0, remote_size = first ? world_size - cut : cut;
    MPI_Comm inter = split_world(), comm;
    MPI_Group local, remote;
    MPI_Request request;
    MPI_Comm_group(inter, &local);
    MPI_Comm_remote_group(inter, &remote);
    MPI_Comm_idup(inter, &comm, &request);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    CHECK(comparison(comm, inter) == MPI_CONGRUENT && comparison(comm, WORLD) == MPI_UNEQUAL);
    expect_peers(comm, remote_start, 1, remote_size);
    MPI_Comm_split(inter, 0, -world_rank, &comm);
    expect_peers(comm, remote_start + remote_size - 1, -1, remote_size);
    MPI_Comm_split(inter, first, 0, &comm);
    CHECK(comm == MPI_COMM_NULL);
    MPI_Comm_create(inter, local, &comm);
    expect_peers(comm, remote_start, 1, remote_size);
    MPI_Intercomm_create_from_groups(local, 0, remote, 0, "two", MPI_INFO_NULL, MPI_ERRORS_ARE_FATAL, &comm);
    expect_peers(comm, remote_start, 1, remote_size);
    MPI_Intercomm_merge(inter, !first, &comm);
    expect_peers(comm, 0, 1, world_size);
    MPI_Intercomm_merge(inter, first, &comm);
    CHECK(view_of(comm).rank == (world_rank + world_size - cut) % world_size);
    MPI_Comm_free(&comm);
    MPI_Comm_disconnect(&inter);
}

static void names_and_hints(void) {
    char text[MPI_MAX_OBJECT_NAME];
    int length = sizeof text, found;
    MPI_Comm comm;
    MPI_Info info;
    MPI_Info_create(&info);
    MPI_Info_set(info, "mpi_assert_no_any_tag", "true");
    MPI_Comm_dup_with_info(WORLD, info, &comm);
    MPI_Comm_get_info(comm, &info);
    MPI_Info_get_string(info, "mpi_assert_no_any_tag", &length, text, &found);
    CHECK(found && strcmp(text, "true") == 0);
    MPI_Comm_get_name(WORLD, text, &length);
    CHECK(strcmp(text, "MPI_COMM_WORLD") == 0);
    MPI_Comm_set_name(comm, " a name");
    MPI_Comm_get_name(comm, text, &length);
    CHECK(strcmp(text, " a name") == 0 && length == 7);
}

enum { THREADS = 4 };
static MPI_Comm parents[THREADS];

/* If two threads' communicators shared a context, one would get the other's numbers. */
static void *make_communicators(void *argument) {
    int thread = (int)(long)argument;
    EACH(round, 30) {
        MPI_Comm comm;
        MPI_Request request;
        int number = round * THREADS + thread, sum;
        if (round % 3 == 0) MPI_Comm_create_group(WORLD, world_group, thread, &comm);
        if (round % 3 == 1) MPI_Comm_split(parents[thread], 0, 0, &comm);
        if (round % 3 == 2) MPI_Comm_idup(parents[thread], &comm, &request), MPI_Wait(&request, MPI_STATUS_IGNORE);
        MPI_Iallreduce(&number, &sum, 1, MPI_INT, MPI_SUM, comm, &request);
        MPI_Wait(&request, MPI_STATUS_IGNORE);
        CHECK(sum == number * world_size);
        MPI_Comm_free(&comm);
    }
    return NULL;
}

static void from_threads(void) {
    pthread_t threads[THREADS];
    EACH(i, THREADS) MPI_Comm_dup(WORLD, parents + i);
    EACH(i, THREADS) pthread_create(threads + i, NULL, make_communicators, (void *)(long)i);
    EACH(i, THREADS) pthread_join(threads[i], NULL);
}

static long resident_bytes(void) {
    long pages;
    FILE *statm = fopen("/proc/self/statm", "r");
    CHECK(fscanf(statm, "%*d %ld", &pages) == 1);
    fclose(statm);
    return pages * 4096;
}

static void in_great_numbers(void) {
    enum { MANY = 100000, STEP = 997 };
    static MPI_Comm comms[MANY];
    int next = (world_rank + 1) % world_size, got;
    MPI_Barrier(WORLD);
    long before = resident_bytes();
    EACH(i, MANY) {
        MPI_Comm_dup(WORLD, comms + i);
        if (i % STEP == 0) MPI_Barrier(comms[i]);
    }
    CHECK(resident_bytes() - before < MANY * 512L);
    for (int i = 0; i < MANY; i += STEP) MPI_Send(&i, 1, MPI_INT, next, 0, comms[i]);
    for (int i = (MANY - 1) / STEP * STEP; i >= 0; i -= STEP) {
        MPI_Recv(&got, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG, comms[i], MPI_STATUS_IGNORE);
        CHECK(got == i);
    }
    EACH(i, MANY) MPI_Comm_free(comms + i);
}

int main(void) {
    begin();
    MPI_Comm_group(WORLD, &world_group);
    groups();
    intracommunicators();
    if (world_size > 1) intercommunicators();
    names_and_hints();
    from_threads();
    if (world_size == 2) in_great_numbers();
    return end();
}
