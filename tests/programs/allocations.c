/* Counts the calling thread's allocations, by standing in for the C library's allocator. */
#include "cases.h"

void *__libc_malloc(size_t), *__libc_calloc(size_t, size_t), *__libc_realloc(void *, size_t);
void *__libc_memalign(size_t, size_t);

static __thread volatile int allocations;

void *malloc(size_t size) { return allocations++, __libc_malloc(size); }
void *calloc(size_t count, size_t size) { return allocations++, __libc_calloc(count, size); }
void *realloc(void *old, size_t size) { return allocations++, __libc_realloc(old, size); }
int posix_memalign(void **out, size_t alignment, size_t size) {
    return allocations++, !(*out = __libc_memalign(alignment, size));
}

/* Blocking and not, expected and not. */
static void exchange(int len) {
    char out[256] = {0}, in[256];
    MPI_Request requests[2];
    if (rank == 0) OK(MPI_Send(out, len, MPI_CHAR, peer, 0, WORLD));
    OK(MPI_Recv(in, len, MPI_CHAR, peer, 0, WORLD, IGNORE));
    if (rank == 1) OK(MPI_Send(out, len, MPI_CHAR, peer, 0, WORLD));

    OK(MPI_Irecv(in, len, MPI_CHAR, peer, 1, WORLD, &requests[0]));
    OK(MPI_Isend(out, len, MPI_CHAR, peer, 1, WORLD, &requests[1]));
    OK(MPI_Waitall(2, requests, MPI_STATUSES_IGNORE));

    OK(MPI_Send(out, len, MPI_CHAR, peer, 2, WORLD));
    OK(MPI_Probe(peer, 2, WORLD, IGNORE));
    OK(MPI_Recv(in, len, MPI_CHAR, MPI_ANY_SOURCE, 2, WORLD, IGNORE));
}

/* Tables grow at first, and a wait that goes to sleep allocates, so some batches may not count. */
static void small_messages_allocate_nothing(void) {
    CHECK(allocations > 0); /* Or else the library's calls do not come here. */
    for (int batch = 0, counted = 1; counted > 0; batch++) {
        CHECK(batch < 500);
        allocations = 0;
        for (int round = 0; round < 20; round++) exchange(0), exchange(8), exchange(256);
        counted = allocations;
        OK(MPI_Allreduce(MPI_IN_PLACE, &counted, 1, MPI_INT, MPI_SUM, WORLD));
        if (rank == 0) printf("batch %d: %d allocations for 360 messages\n", batch, counted);
    }
}

MAIN(CASE(small_messages_allocate_nothing))
