/* A small threaded server with a leak, and clients that keep it busy over socket pairs.
 *
 *   server [SECONDS]
 *
 * It knows nothing of isogc. On glibc it grows by about 20 MiB a second. */
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <time.h>
#include <unistd.h>

enum { WORKERS = 4, SESSIONS = 20000, HEADERS = 24 };

typedef struct Header {
    struct Header *next;
    char *text;
} Header;

typedef struct {
    unsigned user;
    char *profile;
} Session;

static Session *sessions[SESSIONS];
static pthread_mutex_t sessions_lock = PTHREAD_MUTEX_INITIALIZER;
static time_t closing_time;

static void *checked(void *memory) {
    if (!memory)
        abort();
    return memory;
}

static Header *parse_headers(unsigned user) {
    Header *headers = NULL;
    for (int i = 0; i < HEADERS; i++) {
        Header *header = checked(malloc(sizeof *header));
        if (asprintf(&header->text, "X-Header-%d: user %u", i, user) < 0)
            abort();
        header->next = headers;
        headers = header;
    }
    return headers;
}

static void renew_session(unsigned user) {
    Session *session = checked(malloc(sizeof *session));
    *session = (Session){user, memset(checked(malloc(1500)), 'p', 1500)};
    pthread_mutex_lock(&sessions_lock);
    Session *old = sessions[user % SESSIONS];
    sessions[user % SESSIONS] = session;
    pthread_mutex_unlock(&sessions_lock);
    free(old); /* The first leak: its profile is forgotten. */
}

static size_t handle(unsigned user) {
    size_t length = 0;
    char *page = memset(checked(malloc(16000)), ' ', 16000);
    for (Header *header = parse_headers(user), *next; header; header = next) {
        length += (size_t)sprintf(page + length, "%s\n", header->text);
        next = header->next;
        free(header->text);
        free(header);
    }
    renew_session(user);
    if (user % 16 == 0) // NOLINTNEXTLINE(clang-analyzer-unix.Malloc)
        return 0;       /* The second: an error path that skips the clean-up. */
    free(page);
    return length;
}

static void *serve(void *connection) {
    int fd = *(int *)connection;
    for (unsigned user; read(fd, &user, sizeof user) == sizeof user;) {
        size_t length = handle(user);
        if (write(fd, &length, sizeof length) != sizeof length)
            break;
    }
    return NULL;
}

static void *send_requests(void *connection) {
    int fd = *(int *)connection;
    unsigned seed = (unsigned)fd;
    for (size_t length; time(NULL) < closing_time; usleep(400)) {
        unsigned user = (unsigned)rand_r(&seed);
        if (write(fd, &user, sizeof user) != sizeof user || read(fd, &length, sizeof length) <= 0)
            break;
    }
    close(fd);
    return NULL;
}

int main(int count, char **arguments) {
    closing_time = time(NULL) + (count > 1 ? strtol(arguments[1], NULL, 10) : 600);
    int ends[WORKERS][2];
    pthread_t threads[WORKERS][2];
    for (int i = 0; i < WORKERS; i++) {
        if (socketpair(AF_UNIX, SOCK_STREAM, 0, ends[i]) != 0 ||
            pthread_create(&threads[i][0], NULL, serve, &ends[i][0]) != 0 ||
            pthread_create(&threads[i][1], NULL, send_requests, &ends[i][1]) != 0) {
            fputs("server: cannot start the threads\n", stderr);
            return 1;
        }
    }
    for (int i = 0; i < 2 * WORKERS; i++)
        pthread_join(threads[i / 2][i % 2], NULL);
    return 0;
}
