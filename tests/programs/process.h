/* What a test needs to know of its own process, and a way to signal a peer without the library. */
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

/* The number after `label` in a file of /proc, or -1. */
static inline long figure(const char *path, const char *label) {
    char line[256];
    long value = -1;
    FILE *file = fopen(path, "r");
    while (fgets(line, sizeof line, file))
        if (!strncmp(line, label, strlen(label))) sscanf(line + strlen(label), "%ld", &value);
    fclose(file);
    return value;
}

static inline long own(const char *label) { return figure("/proc/self/status", label); }

static inline double cpu_seconds(void) { return (double)clock() / CLOCKS_PER_SEC; }

/* Flags are files in the working directory. */
static inline void raise_flag(const char *name) { close(creat(name, 0600)); }

static inline void compute_until(const char *flag) {
    while (access(flag, F_OK)) usleep(1000);
}
