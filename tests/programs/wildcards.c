/* Rank 0 receives from every rank, itself too, by random patterns, and checks with plain lists. */
#include "cases.h"
#include <unistd.h>

enum { MOST_RANKS = 4, MESSAGES = 400, TAGS = 3, LONGEST = 300000, SHORT_ROOM = 1000 };

static struct message {
    int tag, words, is_taken;
} lists[MOST_RANKS][MESSAGES];
static int numbers[LONGEST + MOST_RANKS * MESSAGES], got[LONGEST];

static const int *contents(int sender, int place) { return numbers + sender * MESSAGES + place; }

/* The place of the earliest message from `sender` that is left and that `tag` accepts. */
static int earliest(int sender, int tag) {
    for (int place = 0; place < MESSAGES; place++) {
        struct message *message = &lists[sender][place];
        if (!message->is_taken && (tag == MPI_ANY_TAG || tag == message->tag)) return place;
    }
    return -1;
}

static void receive_one(int ranks) {
    int source, tag, room = rand() % 2 ? SHORT_ROOM : LONGEST;
    MPI_Status status;
    do source = rand() % ranks, tag = rand() % 2 ? rand() % TAGS : MPI_ANY_TAG;
    while (earliest(source, tag) < 0);
    int code = MPI_Recv(got, room, MPI_INT, rand() % 2 ? source : MPI_ANY_SOURCE, tag, WORLD, &status);
    int place = earliest(status.MPI_SOURCE, tag);
    CHECK(place >= 0);
    struct message *message = &lists[status.MPI_SOURCE][place];
    int words = message->words < room ? message->words : room;
    FAILS(message->words > room ? MPI_ERR_TRUNCATE : MPI_SUCCESS, code);
    CHECK(status.MPI_TAG == message->tag && count_of(&status, MPI_INT) == words);
    CHECK(!memcmp(got, contents(status.MPI_SOURCE, place), words * sizeof(int)));
    message->is_taken = 1;
}

static void no_message_overtakes(void) {
    static const int lengths[] = {0, 1, 1, 7, 100, 100, 9000, LONGEST};
    MPI_Request sends[MESSAGES];
    int ranks;
    OK(MPI_Comm_size(WORLD, &ranks));
    for (int i = 0; i < LENGTH(numbers); i++) numbers[i] = i;
    for (int i = 0; i < ranks * MESSAGES; i++)
        lists[i / MESSAGES][i % MESSAGES] = (struct message){rand() % TAGS, lengths[rand() % LENGTH(lengths)]};
    for (int place = 0; place < MESSAGES; place++) {
        struct message message = lists[rank][place];
        OK(MPI_Isend(contents(rank, place), message.words, MPI_INT, 0, message.tag, WORLD, &sends[place]));
        /* So that some receives come before their messages. */
        if (rank > 0 && place % 4 == 0) usleep(200);
    }
    for (int i = 0; rank == 0 && i < ranks * MESSAGES; i++) receive_one(ranks);
    OK(MPI_Waitall(MESSAGES, sends, MPI_STATUSES_IGNORE));
}

MAIN(CASE(no_message_overtakes))
