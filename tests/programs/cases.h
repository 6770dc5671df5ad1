/* A program made of named cases that check themselves. It runs those that its arguments name, or
 * all, and exits with 0 if they pass. Errors are returned, unless a case changes that. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define IGNORE MPI_STATUS_IGNORE
#define LENGTH(array) ((int)(sizeof(array) / sizeof *(array)))

#define CHECK(condition)                                                                  \
    do {                                                                                  \
        if (!(condition)) {                                                               \
            fprintf(stderr, "%s:%d: rank %d: %s\n", __FILE__, __LINE__, rank, #condition); \
            MPI_Abort(WORLD, 1);                                                          \
        }                                                                                 \
    } while (0)
#define OK(call) CHECK((call) == MPI_SUCCESS)
#define FAILS(class, call) CHECK(class_of(call) == (class))

#define CASE(name) {#name, name}
#define MAIN(...)                                                   \
    int main(int argc, char **argv) {                               \
        const struct test_case cases[] = {__VA_ARGS__};             \
        return run_cases(cases, LENGTH(cases), argv + 1, argc - 1); \
    }

struct test_case {
    const char *name;
    void (*run)(void);
};

/* Ranks pair off, and `peer` is the other of the pair. */
static int rank, peer;

static inline int class_of(int code) {
    int class;
    OK(MPI_Error_class(code, &class));
    return class;
}

static inline int count_of(const MPI_Status *status, MPI_Datatype type) {
    int count;
    OK(MPI_Get_count(status, type, &count));
    return count;
}

static inline int was_cancelled(const MPI_Status *status) {
    int flag;
    OK(MPI_Test_cancelled(status, &flag));
    return flag;
}

static int run_cases(const struct test_case *cases, int count, char **names, int named) {
    int provided, ran = 0;
    MPI_Init_thread(NULL, NULL, MPI_THREAD_MULTIPLE, &provided);
    MPI_Comm_rank(WORLD, &rank);
    MPI_Comm_set_errhandler(WORLD, MPI_ERRORS_RETURN);
    MPI_Comm_set_errhandler(MPI_COMM_SELF, MPI_ERRORS_RETURN);
    peer = rank ^ 1;
    for (int i = 0; i < count; i++) {
        int wanted = named == 0;
        for (int j = 0; j < named; j++) wanted |= strcmp(names[j], cases[i].name) == 0;
        if (!wanted) continue;
        cases[i].run();
        OK(MPI_Barrier(WORLD));
        ran++;
    }
    CHECK(ran == (named ? named : count));
    return MPI_Finalize();
}
