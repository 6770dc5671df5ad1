/* Two ranks. Buffers that are used again and again, which is what makes transports change their
 * ways: cells change hands, pages become huge, and the ring gives way to a copy and back. */
#include "cases.h"

enum { WINDOW = 6, LONGEST = 140000, UNTOUCHED = -1 };
static long out[WINDOW][LONGEST], in[WINDOW][LONGEST + 1];

static long word(int sender, int edition, int message, int place) {
    return ((edition * 2L + sender) * WINDOW + message) * LONGEST + place;
}

/* Sends a window of messages from `sender` and checks every word. An `edition` names its contents. */
static void pass(int sender, int words, int edition, int is_new) {
    MPI_Request requests[WINDOW];
    for (int m = 0; m < WINDOW; m++) {
        if (rank == sender) {
            for (int i = 0; is_new && i < words; i++) out[m][i] = word(sender, edition, m, i);
            OK(MPI_Isend(out[m], words, MPI_LONG, peer, m, WORLD, &requests[m]));
        } else {
            in[m][0] = in[m][words / 2] = in[m][words - 1] = in[m][words] = UNTOUCHED;
            OK(MPI_Irecv(in[m], LONGEST, MPI_LONG, peer, m, WORLD, &requests[m]));
        }
    }
    OK(MPI_Waitall(WINDOW, requests, MPI_STATUSES_IGNORE));
    for (int m = 0; m < WINDOW && rank != sender; m++) {
        for (int i = 0; i < words; i++) CHECK(in[m][i] == word(sender, edition, m, i));
        CHECK(in[m][words] == UNTOUCHED);
    }
}

static void answers_of_every_length_are_whole(void) {
    for (int words = 1, edition = 0; words <= LONGEST; words += 1 + words / 8, edition++) {
        pass(0, words, edition, 1);
        pass(1, edition % 2 ? words : 1 + words / 3, edition, 1);
    }
}

static void long_messages_stay_whole_whether_fresh_or_old(void) {
    for (int round = 0, edition = 0; round < 300; round++) {
        int is_new = round % 100 < 30;
        pass(0, LONGEST, edition += is_new, is_new);
        OK(MPI_Barrier(WORLD));
    }
}

MAIN(CASE(answers_of_every_length_are_whole), CASE(long_messages_stay_whole_whether_fresh_or_old))
