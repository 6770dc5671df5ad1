/* Two ranks. Each mistake gives its error class, and leaves the library working. */
#include "cases.h"

static int word;

static void ranks_tags_and_counts(void) {
    MPI_Request request;
    FAILS(MPI_ERR_RANK, MPI_Send(&word, 1, MPI_INT, 2, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Send(&word, 1, MPI_INT, MPI_ANY_SOURCE, 0, WORLD));
    FAILS(MPI_ERR_RANK, MPI_Irecv(&word, 1, MPI_INT, -7, 0, WORLD, &request));
    FAILS(MPI_ERR_RANK, MPI_Iprobe(1, 0, MPI_COMM_SELF, &word, IGNORE));
    FAILS(MPI_ERR_TAG, MPI_Send(&word, 1, MPI_INT, peer, MPI_ANY_TAG, WORLD));
    FAILS(MPI_ERR_TAG, MPI_Recv(&word, 1, MPI_INT, peer, -1, WORLD, IGNORE));
    FAILS(MPI_ERR_COUNT, MPI_Send(&word, -1, MPI_INT, peer, 0, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Send_c(&word, INT64_MAX / 2, MPI_INT, peer, 0, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Send(&word, -1, MPI_DOUBLE_INT, peer, 0, WORLD));
    FAILS(MPI_ERR_COUNT, MPI_Send_c(&word, INT64_MAX / 2, MPI_DOUBLE_INT, peer, 0, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Recv(NULL, 2, MPI_DOUBLE_INT, peer, 0, WORLD, IGNORE));
    FAILS(MPI_ERR_COUNT, MPI_Waitall(-1, &request, MPI_STATUSES_IGNORE));
    FAILS(MPI_ERR_BUFFER, MPI_Send(NULL, 1, MPI_INT, peer, 0, WORLD));
    FAILS(MPI_ERR_BUFFER, MPI_Bsend(&word, 1, MPI_INT, peer, 0, WORLD));
    FAILS(MPI_ERR_ARG, MPI_Isend(&word, 1, MPI_INT, peer, 0, WORLD, NULL));
    FAILS(MPI_ERR_ARG, MPI_Waitall(1, NULL, MPI_STATUSES_IGNORE));
    FAILS(MPI_ERR_BASE, MPI_Free_mem(&word));
}

static void foreign_handles(void) {
    MPI_Info info;
    OK(MPI_Info_create(&info));
    void *strangers[] = {NULL, &word, (void *)-1, (void *)0x44000000, MPI_SUM, MPI_INFO_ENV, info};
    for (int i = 0; i < LENGTH(strangers); i++) {
        MPI_Request request = strangers[i];
        MPI_Message message = strangers[i];
        FAILS(MPI_ERR_COMM, MPI_Send(&word, 1, MPI_INT, 0, 0, strangers[i]));
        FAILS(MPI_ERR_TYPE, MPI_Send(&word, 1, strangers[i], 0, 0, WORLD));
        FAILS(MPI_ERR_GROUP, MPI_Group_size(strangers[i], &word));
        FAILS(MPI_ERR_ERRHANDLER, MPI_Comm_set_errhandler(WORLD, strangers[i]));
        FAILS(MPI_ERR_REQUEST, MPI_Wait(&request, IGNORE));
        FAILS(MPI_ERR_REQUEST, MPI_Waitall(1, &request, MPI_STATUSES_IGNORE));
        FAILS(MPI_ERR_REQUEST, MPI_Testany(1, &request, &word, &word, IGNORE));
        FAILS(MPI_ERR_REQUEST, MPI_Cancel(&request));
        FAILS(MPI_ERR_REQUEST, MPI_Request_free(&request));
        FAILS(MPI_ERR_REQUEST, MPI_Mrecv(&word, 1, MPI_INT, &message, IGNORE));
    }
    FAILS(MPI_ERR_COMM, MPI_Send(&word, 1, MPI_INT, 0, 0, MPI_COMM_NULL));
    FAILS(MPI_ERR_TYPE, MPI_Send(&word, 1, MPI_DATATYPE_NULL, 0, 0, WORLD));
    OK(MPI_Info_free(&info));
}

/* Each freed handle's slot is in use again by the time that the stale copy is tried. */
static void freed_handles(void) {
    MPI_Comm comm, stale_comm;
    MPI_Request request, stale_request;
    OK(MPI_Comm_dup(WORLD, &comm));
    stale_comm = comm;
    OK(MPI_Comm_free(&comm));
    OK(MPI_Comm_dup(WORLD, &comm));
    FAILS(MPI_ERR_COMM, MPI_Send(&word, 1, MPI_INT, peer, 0, stale_comm));
    FAILS(MPI_ERR_COMM, MPI_Comm_free(&stale_comm));
    OK(MPI_Comm_free(&comm));

    OK(MPI_Irecv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    stale_request = request;
    OK(MPI_Wait(&request, IGNORE));
    OK(MPI_Irecv(&word, 1, MPI_INT, MPI_PROC_NULL, 0, WORLD, &request));
    FAILS(MPI_ERR_REQUEST, MPI_Test(&stale_request, &word, IGNORE));
    FAILS(MPI_ERR_REQUEST, MPI_Start(&request));
    OK(MPI_Wait(&request, IGNORE));
}

static void ignore_error(MPI_Comm *comm, int *code, ...) {}
static void ignore_operands(void *in, void *inout, int *count, MPI_Datatype *type) {}

/* Frees an object and makes another, and then tries to use and to free the first. */
#define STALE(Kind, class, make, use, free) \
    do {                                    \
        Kind handle, stale;                 \
        OK(make);                           \
        stale = handle;                     \
        OK(free(&handle));                  \
        FAILS(class, use);                  \
        OK(make);                           \
        FAILS(class, use);                  \
        FAILS(class, free(&stale));         \
        OK(free(&handle));                  \
    } while (0)

static void freed_handles_of_other_kinds(void) {
    int other = 0;
    MPI_Message message, stale_message;
    STALE(MPI_Group, MPI_ERR_GROUP, MPI_Comm_group(WORLD, &handle), MPI_Group_size(stale, &word),
          MPI_Group_free);
    STALE(MPI_Info, MPI_ERR_INFO, MPI_Info_create(&handle), MPI_Info_set(stale, "a", "b"),
          MPI_Info_free);
    STALE(MPI_Op, MPI_ERR_OP, MPI_Op_create(ignore_operands, 1, &handle),
          MPI_Reduce_local(&word, &other, 1, MPI_INT, stale), MPI_Op_free);
    STALE(MPI_Errhandler, MPI_ERR_ERRHANDLER, MPI_Comm_create_errhandler(ignore_error, &handle),
          MPI_Comm_set_errhandler(WORLD, stale), MPI_Errhandler_free);

    for (int i = 0; i < 2; i++) OK(MPI_Send(&word, 1, MPI_INT, peer, 0, WORLD));
    OK(MPI_Mprobe(peer, 0, WORLD, &message, IGNORE));
    stale_message = message;
    OK(MPI_Mrecv(&word, 1, MPI_INT, &message, IGNORE));
    OK(MPI_Mprobe(peer, 0, WORLD, &message, IGNORE));
    FAILS(MPI_ERR_REQUEST, MPI_Mrecv(&word, 1, MPI_INT, &stale_message, IGNORE));
    OK(MPI_Mrecv(&word, 1, MPI_INT, &message, IGNORE));
}

static void unsupported_calls(void) {
    MPI_Session session;
    FAILS(MPI_ERR_UNSUPPORTED_OPERATION, MPI_Session_init(MPI_INFO_NULL, MPI_ERRORS_RETURN, &session));
}

static MPI_Comm handled_comm;
static int handled_code;

static void remember_error(MPI_Comm *comm, int *code, ...) {
    handled_comm = *comm;
    handled_code = *code;
}

static void a_handler_is_inherited_and_outlives_its_handle(void) {
    MPI_Comm parent, child;
    MPI_Errhandler handler;
    char text[MPI_MAX_ERROR_STRING];
    OK(MPI_Comm_dup(WORLD, &parent));
    OK(MPI_Comm_create_errhandler(remember_error, &handler));
    OK(MPI_Comm_set_errhandler(parent, handler));
    OK(MPI_Errhandler_free(&handler));
    OK(MPI_Comm_dup(parent, &child));
    OK(MPI_Comm_free(&parent));
    FAILS(MPI_ERR_TAG, MPI_Send(&word, 1, MPI_INT, peer, -5, child));
    CHECK(handled_comm == child && handled_code == MPI_ERR_TAG);
    OK(MPI_Error_string(handled_code, text, &word));
    CHECK(strstr(text, "MPI_Send: argument `tag`") && word == (int)strlen(text));
    OK(MPI_Comm_free(&child));
}

static void no_stray_message_was_sent(void) {
    OK(MPI_Sendrecv(&rank, 1, MPI_INT, peer, 9, &word, 1, MPI_INT, MPI_ANY_SOURCE, MPI_ANY_TAG,
                    WORLD, IGNORE));
    CHECK(word == peer);
}

MAIN(CASE(ranks_tags_and_counts), CASE(foreign_handles), CASE(freed_handles),
     CASE(freed_handles_of_other_kinds), CASE(unsupported_calls),
     CASE(a_handler_is_inherited_and_outlives_its_handle), CASE(no_stray_message_was_sent))
