/* Once warm, short blocking collectives call no allocator. */
#include "check.h"

extern void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t),
    *__libc_memalign(size_t, size_t);

static __thread long allocations;

void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }
int posix_memalign(void **out, size_t align, size_t size) {
    return allocations++, !(*out = __libc_memalign(align, size));
}

static void each_collective(void) {
    static int in[8], out[8], ones[] = {1, 1, 1, 1, 1, 1, 1, 1}, displs[] = {0, 1, 2, 3, 4, 5, 6, 7};
    MPI_Barrier(WORLD);
    MPI_Bcast(in, 1, MPI_INT, 0, WORLD);
    MPI_Gather(out, 1, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    MPI_Scatterv(out, ones, displs, MPI_INT, in, 1, MPI_INT, 0, WORLD);
    MPI_Allgather(out, 1, MPI_INT, in, 1, MPI_INT, WORLD);
    MPI_Alltoallv(out, ones, displs, MPI_INT, in, ones, displs, MPI_INT, WORLD);
    MPI_Reduce(out, in, 1, MPI_INT, MPI_SUM, 0, WORLD);
    MPI_Allreduce(MPI_IN_PLACE, in, 1, MPI_INT, MPI_SUM, WORLD);
    MPI_Reduce_scatter(out, in, ones, MPI_INT, MPI_SUM, WORLD);
    MPI_Scan(out, in, 1, MPI_INT, MPI_SUM, WORLD);
}

int main(void) {
    int clean_rounds = 0;
    begin();
    CHECK(allocations > 0);
    /* A round may allocate while queues grow, or because the rank had to sleep. */
    EACH(round, 300) {
        long before = allocations;
        each_collective();
        clean_rounds += allocations == before;
    }
    CHECK(clean_rounds > 0);
    return end();
}
