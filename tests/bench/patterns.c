/* Times patterns of point-to-point traffic. It builds against any MPI.
 *
 *     mpicc -O2 patterns.c -o patterns && mpirun -n 2 ./patterns PATTERN,... SIZE,...
 *
 * A line gives the pattern, the size, and the microseconds per message: the median of several
 * batches. A size is in bytes, unless the pattern's comment says otherwise. Buffers of an odd size
 * also begin at an odd address. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define WORLD MPI_COMM_WORLD
#define NO_STATUS MPI_STATUS_IGNORE
#define COUNT(array) ((int)(sizeof(array) / sizeof *(array)))

enum { DATA, TAKEN, NEVER, BATCHES = 5, WINDOW = 64, WINDOW_BYTES = 8 << 20, STRIDE = 4 };
static const double BATCH_SECONDS = 0.01;

static int rank, ranks, other, size, window;
static char *out, *in;
static MPI_Request *requests;

/* Calls `round`, which moves `messages` messages, until its time is known. */
static double timed(void (*round)(void), int messages) {
    double samples[BATCHES];
    round();
    for (long rounds = 1, kept = 0; kept < BATCHES;) {
        MPI_Barrier(WORLD);
        double start = MPI_Wtime();
        for (long i = 0; i < rounds; i++) round();
        double seconds = MPI_Wtime() - start;
        MPI_Bcast(&seconds, 1, MPI_DOUBLE, 0, WORLD);
        if (kept == 0 && seconds < BATCH_SECONDS) {
            rounds *= 2;
            continue;
        }
        long place = kept++;
        for (; place > 0 && samples[place - 1] > seconds / rounds; place--) samples[place] = samples[place - 1];
        samples[place] = seconds / rounds;
    }
    return samples[BATCHES / 2] / messages * 1e6;
}

/* Ping-pong between ranks 0 and 1, in several styles. */
static struct {
    int (*send)(const void *, int, MPI_Datatype, int, int, MPI_Comm);
    int count, source, tag, touches, probes;
    MPI_Datatype type;
} style;

static void read_and_check(char lap) {
    if (size > 0 && (in[0] != lap || memcmp(in, in + 1, size - 1))) MPI_Abort(WORLD, 1);
}

static void bounce(void) {
    static char lap;
    lap++;
    for (int sender = 0; sender < 2 && rank < 2; sender++) {
        if (sender == rank) {
            if (style.touches) memset(out, lap, size);
            style.send(out, style.count, style.type, other, DATA, WORLD);
        } else {
            if (style.probes) MPI_Probe(style.source, style.tag, WORLD, NO_STATUS);
            MPI_Recv(in, style.count, style.type, style.source, style.tag, WORLD, NO_STATUS);
            if (style.touches) read_and_check(lap);
        }
    }
}

static double latency(void) { return timed(bounce, 2); }
static double touched(void) { return style.touches = 1, latency(); }
static double probed(void) { return style.probes = 1, latency(); }
static double wildcard(void) { return style.source = MPI_ANY_SOURCE, style.tag = MPI_ANY_TAG, latency(); }
static double synchronous(void) { return style.send = MPI_Ssend, latency(); }

static double strided(void) {
    MPI_Type_vector(size / 8, 1, STRIDE, MPI_DOUBLE, &style.type);
    MPI_Type_commit(&style.type);
    style.count = 1;
    double micros = latency();
    MPI_Type_free(&style.type);
    return micros;
}

static void restart(void) {
    for (int sender = 0; sender < 2; sender++) {
        MPI_Start(&requests[sender != rank]);
        MPI_Wait(&requests[sender != rank], NO_STATUS);
    }
}

static double persistent(void) {
    MPI_Send_init(out, size, MPI_BYTE, other, DATA, WORLD, &requests[0]);
    MPI_Recv_init(in, size, MPI_BYTE, other, DATA, WORLD, &requests[1]);
    double micros = timed(restart, 2);
    MPI_Request_free(&requests[0]), MPI_Request_free(&requests[1]);
    return micros;
}

/* Windows of non-blocking messages. */
static int post(int first, int peer, int is_send) {
    for (long i = 0; i < window; i++)
        if (is_send) MPI_Isend(out + i * size, size, MPI_BYTE, peer, DATA, WORLD, &requests[first + i]);
        else MPI_Irecv(in + i * size, size, MPI_BYTE, peer, DATA, WORLD, &requests[first + i]);
    return first + window;
}

static void gather_windows(void) {
    if (rank > 0) {
        MPI_Waitall(post(0, 0, 1), requests, MPI_STATUSES_IGNORE);
        MPI_Recv(NULL, 0, MPI_BYTE, 0, TAKEN, WORLD, NO_STATUS);
        return;
    }
    for (int sender = 1; sender < ranks; sender++)
        MPI_Waitall(post(0, ranks == 2 ? 1 : MPI_ANY_SOURCE, 0), requests, MPI_STATUSES_IGNORE);
    for (int sender = 1; sender < ranks; sender++) MPI_Send(NULL, 0, MPI_BYTE, sender, TAKEN, WORLD);
}

static void send_one_by_one(void) {
    for (long i = 0; i < window; i++)
        if (rank == 1) MPI_Send(out + i * size, size, MPI_BYTE, 0, DATA, WORLD);
        else MPI_Recv(in + i * size, size, MPI_BYTE, 1, DATA, WORLD, NO_STATUS);
}

static void send_and_confirm(void) {
    if (rank == 1) MPI_Send(out, size, MPI_BYTE, 0, DATA, WORLD), MPI_Recv(NULL, 0, MPI_BYTE, 0, TAKEN, WORLD, NO_STATUS);
    else MPI_Recv(in, size, MPI_BYTE, 1, DATA, WORLD, NO_STATUS), MPI_Send(NULL, 0, MPI_BYTE, 1, TAKEN, WORLD);
}

static void swap_windows(void) { MPI_Waitall(post(post(0, other, 0), other, 1), requests, MPI_STATUSES_IGNORE); }

static void shift(void) {
    MPI_Sendrecv(out, size, MPI_BYTE, (rank + 1) % ranks, DATA, in, size, MPI_BYTE, (rank + ranks - 1) % ranks, DATA,
                 WORLD, NO_STATUS);
}

static void write_shift_read(void) {
    static char lap;
    memset(out, ++lap, size);
    shift();
    read_and_check(lap);
}

/* Every other rank sends to rank 0. */
static double stream(void) { return timed(gather_windows, window * (ranks - 1)); }
static double blocking_stream(void) { return timed(send_one_by_one, window); }
static double confirmed(void) { return timed(send_and_confirm, 1); }
static double both_ways(void) { return timed(swap_windows, 2 * window); }
static double ring(void) { return timed(shift, 1); }
static double touched_ring(void) { return timed(write_shift_read, 1); }

/* The size is the number of receives, which are matched in a scrambled order. */
static void match_scrambled(void) {
    for (int tag = 0; tag < size && rank == 0; tag++) MPI_Irecv(in + tag, 1, MPI_BYTE, 1, tag, WORLD, &requests[tag]);
    MPI_Barrier(WORLD);
    for (long i = 0; i < size && rank == 1; i++) MPI_Isend(out, 1, MPI_BYTE, 0, i * 1000003 % size, WORLD, &requests[i]);
    MPI_Waitall(size, requests, MPI_STATUSES_IGNORE);
}

static double deep_queue(void) { return timed(match_scrambled, size); }

/* The rest time an 8-byte ping-pong beside `size` things that are idle. */
static double beside_receives(void) {
    for (int i = 0; i < size; i++) MPI_Irecv(NULL, 0, MPI_BYTE, other, NEVER + i, WORLD, &requests[i]);
    style.count = 8;
    double micros = latency();
    for (int i = 0; i < size; i++) MPI_Cancel(&requests[i]);
    MPI_Waitall(size, requests, MPI_STATUSES_IGNORE);
    return micros;
}

static double beside_communicators(void) {
    MPI_Comm *copies = calloc(size + 1, sizeof *copies);
    for (int i = 0; i < size; i++) MPI_Comm_dup(WORLD, &copies[i]);
    style.count = 8;
    double micros = latency();
    for (int i = 0; i < size; i++) MPI_Comm_free(&copies[i]);
    free(copies);
    return micros;
}

/* Ranks from 2 on are connected and silent. The size is the number of round trips. */
static double beside_peers(void) {
    MPI_Alltoall(out, 0, MPI_BYTE, in, 0, MPI_BYTE, WORLD);
    for (int pair = 0; pair < 2; pair++) {
        if (rank >= 2) MPI_Send(NULL, 0, MPI_BYTE, pair, TAKEN, WORLD);
        for (int peer = 2; peer < ranks && rank == pair; peer++) MPI_Recv(NULL, 0, MPI_BYTE, peer, TAKEN, WORLD, NO_STATUS);
    }
    style.count = 8;
    if (rank < 2) usleep(500000);
    for (int i = 0; i < size; i++) bounce();
    double start = MPI_Wtime();
    for (int i = 0; i < size; i++) bounce();
    double seconds = MPI_Wtime() - start;
    MPI_Barrier(WORLD);
    return seconds / size / 2 * 1e6;
}

#define PATTERN(name) {#name, name}
static const struct {
    const char *name;
    double (*measure)(void);
} patterns[] = {
    PATTERN(latency), PATTERN(touched),    PATTERN(wildcard),        PATTERN(synchronous),
    PATTERN(strided), PATTERN(persistent), PATTERN(stream),          PATTERN(both_ways),
    PATTERN(ring),    PATTERN(deep_queue), PATTERN(beside_receives), PATTERN(beside_communicators),
    PATTERN(beside_peers), PATTERN(blocking_stream), PATTERN(confirmed), PATTERN(probed), PATTERN(touched_ring),
};

static void run(int pattern, int bytes) {
    size = bytes;
    window = size <= WINDOW_BYTES / WINDOW ? WINDOW : size <= WINDOW_BYTES / 2 ? WINDOW_BYTES / size : 2;
    size_t room = ((size_t)size * (window > STRIDE ? window : STRIDE) / 4096 + 2) * 4096;
    char *memory = memset(aligned_alloc(4096, 2 * room), 1, 2 * room);
    out = memory + size % 2, in = out + room;
    requests = malloc((size + 2 * WINDOW) * sizeof *requests);
    style.send = MPI_Send, style.count = size, style.type = MPI_BYTE;
    style.source = other, style.tag = DATA, style.touches = style.probes = 0;
    double micros = patterns[pattern].measure();
    if (rank == 0) printf("%-20s %8d %12.4f\n", patterns[pattern].name, size, micros);
    free(memory), free(requests);
}

int main(int argc, char **argv) {
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_size(WORLD, &ranks);
    other = rank ^ 1;
    for (char *name = argc == 3 ? strtok(argv[1], ",") : ""; name; name = strtok(NULL, ",")) {
        int pattern = 0;
        while (pattern < COUNT(patterns) && strcmp(name, patterns[pattern].name)) pattern++;
        if (pattern == COUNT(patterns) || ranks < 2) {
            fprintf(stderr, "usage, on two or more ranks: %s PATTERN,... SIZE,...\n", argv[0]);
            MPI_Abort(WORLD, 2);
        }
        for (char *rest = argv[2]; *rest; rest += strspn(rest, ",")) {
            char *digits = rest;
            long bytes = strtol(digits, &rest, 10);
            if (rest == digits) MPI_Abort(WORLD, 2);
            run(pattern, bytes);
        }
    }
    return MPI_Finalize();
}
