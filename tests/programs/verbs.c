/* What can go wrong when an adapter reaches into a program's memory. Rank 0 sends to rank 1. */
#define _GNU_SOURCE
#include "cases.h"
#include "process.h"
#include <glob.h>
#include <signal.h>
#include <stdint.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

/* The first goes by one RDMA read, and the second by writes, in pieces. */
static const size_t lengths[] = {256 << 10, 3 << 19};

static void fill(uint64_t *words, size_t bytes, uint64_t seed) {
    for (size_t i = 0; i < bytes / 8; i++) words[i] = seed << 40 | i;
}

static void verify(const uint64_t *words, size_t bytes, uint64_t seed) {
    for (size_t i = 0; i < bytes / 8; i++) CHECK(words[i] == (seed << 40 | i));
}

static MPI_Request start(void *buffer, size_t bytes, uint64_t seed) {
    MPI_Request request;
    fill(buffer, bytes, rank ? 0 : seed);
    OK(rank ? MPI_Irecv(buffer, bytes, MPI_BYTE, 0, 0, WORLD, &request)
            : MPI_Isend(buffer, bytes, MPI_BYTE, 1, 0, WORLD, &request));
    return request;
}

/* Moves bytes that no earlier message has carried. */
static void pass(void *buffer, size_t bytes) {
    static uint64_t seed;
    MPI_Request request = start(buffer, bytes, ++seed);
    OK(MPI_Wait(&request, IGNORE));
    verify(buffer, bytes, seed);
}

static void *map(void *at, size_t bytes) {
    int flags = MAP_PRIVATE | MAP_ANONYMOUS | (at ? MAP_FIXED : 0);
    void *pages = mmap(at, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
    CHECK(pages != MAP_FAILED);
    return pages;
}

static void pages_replaced_between_sends(void) {
    for (int i = 0; i < LENGTH(lengths); i++) {
        size_t bytes = lengths[i];
        void *pages = map(NULL, bytes);
        pass(pages, bytes);
        pass(map(pages, bytes), bytes);
        CHECK(!madvise(pages, bytes, MADV_DONTNEED));
        pass(pages, bytes);
        CHECK(mremap(map(NULL, bytes), bytes, bytes, MREMAP_MAYMOVE | MREMAP_FIXED, pages) == pages);
        pass(pages, bytes);
        CHECK(!munmap(pages, bytes));
    }
}

/* Blocks this large go back to the kernel, and come again at the same address. */
static void memory_freed_between_sends(void) {
    for (int round = 0; round < 4; round++) {
        size_t bytes = lengths[round / 2];
        void *block = malloc(40 << 20);
        pass(block, bytes);
        free(block);
        OK(MPI_Alloc_mem(40 << 20, MPI_INFO_NULL, &block));
        pass(block, bytes), pass(block, bytes);
        OK(MPI_Free_mem(block));
    }
}

static void pages_replaced_after_a_persistent_request(void) {
    size_t bytes = lengths[0];
    void *pages = map(NULL, bytes);
    MPI_Request request;
    OK(rank ? MPI_Recv_init(pages, bytes, MPI_BYTE, 0, 0, WORLD, &request)
            : MPI_Send_init(pages, bytes, MPI_BYTE, 1, 0, WORLD, &request));
    for (uint64_t seed = 1; seed < 4; seed++) {
        fill(pages, bytes, rank ? 0 : seed);
        OK(MPI_Start(&request));
        OK(MPI_Wait(&request, IGNORE));
        verify(pages, bytes, seed);
    }
    OK(MPI_Request_free(&request));
    pass(map(pages, bytes), bytes);
}

static void a_send_from_read_only_memory(void) {
    size_t bytes = lengths[0];
    void *pages = map(NULL, bytes);
    fill(pages, bytes, rank ? 0 : 7);
    if (rank == 0) CHECK(!mprotect(pages, bytes, PROT_READ));
    OK(rank ? MPI_Recv(pages, bytes, MPI_BYTE, 0, 0, WORLD, IGNORE) : MPI_Send(pages, bytes, MPI_BYTE, 1, 0, WORLD));
    verify(pages, bytes, 7);
}

/* The child writes next to the buffer, on a page that they share, and then looks for leaks. */
static void fork_during_a_transfer(void) {
    enum { BYTES = 8 << 20 };
    char *pages = map(NULL, BYTES + 4096);
    int status;
    strcpy(pages, "neighbour");
    MPI_Request request = start(pages + 64, BYTES, 9);
    OK(MPI_Barrier(WORLD));
    pid_t child = fork();
    if (child == 0) {
        if (strcmp(pages, "neighbour")) _exit(2);
        strcpy(pages, "child");
        execl("/bin/sh", "sh", "-c", "! ls -l /proc/self/fd/ | grep -E 'infiniband|anon_inode'", NULL);
        _exit(3);
    }
    pages[0] = 'N';
    OK(MPI_Wait(&request, IGNORE));
    verify((void *)(pages + 64), BYTES, 9);
    CHECK(waitpid(child, &status, 0) == child && status == 0 && !strcmp(pages, "Neighbour"));
}

static void a_message_of_256_mib(void) { pass(map(NULL, 256 << 20), 256 << 20); }

/* Together, the pieces that are registered at once pass a limit of 8 MiB. */
static void many_long_messages_at_once(void) {
    enum { MESSAGES = 40, BYTES = 256 << 10 };
    MPI_Request requests[MESSAGES];
    char *pages = map(NULL, MESSAGES * BYTES);
    if (rank == 1) OK(MPI_Barrier(WORLD));
    for (int i = 0; i < MESSAGES; i++) requests[i] = start(pages + i * BYTES, BYTES, i + 1);
    if (rank == 0) OK(MPI_Barrier(WORLD));
    OK(MPI_Waitall(MESSAGES, requests, MPI_STATUSES_IGNORE));
    for (int i = 0; i < MESSAGES; i++) verify((void *)(pages + i * BYTES), BYTES, i + 1);
}

static void a_thousand_short_messages_each_way(void) {
    for (int i = 0, got; i < 1000; i++) {
        OK(MPI_Sendrecv(&i, 1, MPI_INT, peer, 0, &got, 1, MPI_INT, peer, 0, WORLD, IGNORE));
        CHECK(got == i);
    }
}

/* Rank 1 is asleep in each receive by the time that its message is sent. */
static void messages_to_a_sleeper(void) {
    for (int i = 0; i < 10; i++) {
        uint64_t word;
        if (rank == 0) usleep(30000);
        pass(&word, sizeof word);
    }
}

static int is_asleep(const char *status) {
    char text[256] = "";
    FILE *file = fopen(status, "r");
    CHECK(file && fread(text, 1, sizeof text - 1, file) && !fclose(file));
    return strstr(text, "State:\tS") != NULL;
}

/* How often a process's threads have gone to sleep, or -1 if one of them is running. */
static long naps_of(int pid) {
    char pattern[64];
    glob_t threads;
    long naps = 0;
    sprintf(pattern, "/proc/%d/task/*/status", pid);
    CHECK(!glob(pattern, 0, NULL, &threads));
    for (size_t i = 0; i < threads.gl_pathc && naps >= 0; i++) {
        const char *path = threads.gl_pathv[i];
        naps = !is_asleep(path) ? -1 : naps + figure(path, "voluntary_ctxt_switches:");
    }
    globfree(&threads);
    return naps;
}

/* Rank 0 sends only once rank 1 has slept through half a second, but for its looks for a deadlock.
 * An emulated processor's times say little, so this counts wake-ups. */
static void a_waiter_stays_asleep(void) {
    int pid = getpid();
    OK(MPI_Bcast(&pid, 1, MPI_INT, 1, WORLD));
    for (int has_slept = rank == 1; !has_slept;) {
        long before = naps_of(pid);
        usleep(500000);
        long after = naps_of(pid);
        has_slept = before >= 0 && after >= 0 && after - before < 10;
    }
    uint64_t word;
    pass(&word, sizeof word);
}

/* It ends the job itself, since the barrier after a case could not succeed. */
static void the_receiver_dies_in_a_rendezvous(void) {
    MPI_Request request = MPI_REQUEST_NULL;
    if (rank == 0) request = start(map(NULL, 4 << 20), 4 << 20, 1);
    if (rank == 1) MPI_Probe(0, 0, WORLD, IGNORE), raise(SIGKILL);
    CHECK(MPI_Wait(&request, IGNORE) != MPI_SUCCESS);
    puts("the send failed");
    exit(0);
}

MAIN(CASE(pages_replaced_between_sends), CASE(memory_freed_between_sends),
     CASE(pages_replaced_after_a_persistent_request), CASE(a_send_from_read_only_memory),
     CASE(fork_during_a_transfer), CASE(a_message_of_256_mib), CASE(many_long_messages_at_once),
     CASE(a_thousand_short_messages_each_way), CASE(messages_to_a_sleeper),
     CASE(a_waiter_stays_asleep), CASE(the_receiver_dies_in_a_rendezvous))
