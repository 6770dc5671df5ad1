/* Sends long messages over shared memory while a sandbox denies some system calls.
 *
 *     sandboxed copies|fences|nothing EPERM|ENOSYS before|after RANKS
 *
 * The ranks below RANKS enter the sandbox before or after MPI_Init. Run it on three ranks. */
#define _GNU_SOURCE
#include "process.h"
#include <errno.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <mpi.h>
#include <stddef.h>
#include <stdlib.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

enum { WORDS = 2 * 1024 * 1024 + 3, ROUNDS = 6 };

static void deny(int call, int error) {
    struct sock_filter rules[] = {
        BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, nr)),
        BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, call, 0, 1),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | error),
        BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
    };
    struct sock_fprog filter = {4, rules};
    if (prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0)) exit(2);
    if (syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_TSYNC, &filter)) exit(2);
}

static void enter_sandbox(char **argv, const char *moment) {
    int error = strcmp(argv[2], "EPERM") ? ENOSYS : EPERM;
    if (strcmp(argv[3], moment) || atoi(getenv("PMI_RANK")) >= atoi(argv[4])) return;
    if (!strcmp(argv[1], "copies")) deny(SYS_process_vm_readv, error), deny(SYS_process_vm_writev, error);
    if (!strcmp(argv[1], "fences")) deny(SYS_membarrier, error);
}

int main(int argc, char **argv) {
    int rank;
    long *words = malloc(WORDS * sizeof *words);
    enter_sandbox(argv, "before");
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Alltoall(words, 1, MPI_LONG, words + 3, 1, MPI_LONG, MPI_COMM_WORLD);
    enter_sandbox(argv, "after");

    /* Rank 0 sends to both others. In even rounds it computes meanwhile, and in odd ones it waits. */
    for (long round = 0; round < ROUNDS; round++) {
        char flags[3][16];
        for (int peer = 1; peer < 3; peer++) sprintf(flags[peer], "%ld-%d", round, peer);
        if (rank == 0) {
            MPI_Request sends[2];
            for (long i = 0; i < WORDS; i++) words[i] = i * ROUNDS + round;
            for (int peer = 1; peer < 3; peer++) MPI_Isend(words, WORDS, MPI_LONG, peer, 0, MPI_COMM_WORLD, &sends[peer - 1]);
            for (int peer = 1; peer < 3 && round % 2 == 0; peer++) compute_until(flags[peer]);
            MPI_Waitall(2, sends, MPI_STATUSES_IGNORE);
        } else {
            MPI_Recv(words, WORDS, MPI_LONG, 0, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
            raise_flag(flags[rank]);
            for (long i = 0; i < WORDS; i++)
                if (words[i] != i * ROUNDS + round) MPI_Abort(MPI_COMM_WORLD, 3);
        }
    }
    return MPI_Finalize();
}
