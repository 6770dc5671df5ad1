/* A job that ends with an error if the library looks up a name. */
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>

/* The library's references bind to these, ahead of the C library's. */
#define FORBID(function) \
    void function(void) { fputs(#function " was called\n", stderr), abort(); }
FORBID(getaddrinfo)
FORBID(getnameinfo)
FORBID(gethostbyname)
FORBID(gethostbyname_r)
FORBID(gethostbyaddr)

int main(void) {
    MPI_Init(NULL, NULL);
    MPI_Barrier(MPI_COMM_WORLD);
    return MPI_Finalize();
}
