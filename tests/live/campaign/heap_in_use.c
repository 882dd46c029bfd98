// Preloaded into a program, this tells the soak test how many bytes the program has allocated and not freed.
// It answers each connection to the abstract socket "kloop-heap-PID" with that number. Needs glibc 2.33.

#include <malloc.h>
#include <pthread.h>
#include <signal.h>
#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static int listener;

static void require(int is_met, const char *step) {
    if (!is_met) {
        perror(step);
        abort();
    }
}

static void *answer(void *unused) {
    for (;;) {
        int connection = accept(listener, NULL, NULL);
        require(connection >= 0, "heap_in_use: accept");
        struct mallinfo2 heap = mallinfo2();
        // A large block has a mapping of its own, and is counted apart from the rest.
        dprintf(connection, "%zu", heap.uordblks + heap.hblkhd);
        close(connection);
    }
    return unused;
}

__attribute__((constructor)) static void start(void) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    int name_length = snprintf(address.sun_path + 1, sizeof address.sun_path - 1, "kloop-heap-%d", getpid());
    socklen_t length = offsetof(struct sockaddr_un, sun_path) + 1 + name_length;
    // Cargo replaces itself with an example, which then needs the same name.
    listener = socket(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0);
    require(bind(listener, (struct sockaddr *)&address, length) == 0, "heap_in_use: bind");
    require(listen(listener, 1) == 0, "heap_in_use: listen");

    // The new thread inherits this mask, so it takes no signal that is meant for the program.
    sigset_t all, before;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &before);
    pthread_t thread;
    require(pthread_create(&thread, NULL, answer, NULL) == 0, "heap_in_use: pthread_create");
    pthread_sigmask(SIG_SETMASK, &before, NULL);
}
