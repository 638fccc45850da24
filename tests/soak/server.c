/* A leaky server with a thread for each connection: `server SOCKET`. It knows nothing of isogc.
 *
 * It answers SET, APPEND, GET and DEL as Redis does, and FORK by having a child check every value.
 * A value is a list of pieces that threads hand to each other. Some old values are freed, some
 * forgotten, and some freed in part; every parsed request is lost. */
#include <pthread.h>
#include <signal.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <sys/wait.h>
#include <unistd.h>

enum { BUCKETS = 1 << 14, PIECE_BYTES = 200, CHILD_LEAKS = 100000 };

typedef struct Piece {
    struct Piece *next;
    char *text;
} Piece;

typedef struct Entry {
    struct Entry *next;
    char *key;
    Piece *value;
    size_t length;
    uint32_t digest;
} Entry;

static Entry *buckets[BUCKETS];
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

// NOLINTBEGIN(clang-analyzer-unix.Malloc)
static void *checked(void *memory) {
    if (!memory)
        abort();
    return memory;
}

static uint32_t digest_on(uint32_t digest, const char *text) {
    while (*text)
        digest = digest * 31 + (unsigned char)*text++;
    return digest;
}

static Entry **find(const char *key) {
    Entry **link = &buckets[digest_on(0, key) % BUCKETS];
    while (*link && strcmp((*link)->key, key) != 0)
        link = &(*link)->next;
    return link;
}

static Piece *split(const char *text) {
    Piece *first = NULL;
    for (Piece **end = &first; *text; end = &(*end)->next) {
        *end = checked(calloc(1, sizeof **end));
        (*end)->text = checked(strndup(text, PIECE_BYTES));
        text += strlen((*end)->text);
    }
    return first;
}

static void drop_value(Entry *entry) {
    unsigned habit = entry->digest % 3;
    for (Piece *piece = entry->value, *next; habit && piece; piece = next) {
        next = piece->next;
        if (habit == 1)
            free(piece->text);
        free(piece);
    }
    *entry = (Entry){.next = entry->next, .key = entry->key};
}

/* The first piece of a later append is joined to the last, so that it grows by realloc. */
static void append(Entry *entry, const char *text, Piece *pieces) {
    entry->length += strlen(text);
    entry->digest = digest_on(entry->digest, text);
    Piece *last = entry->value;
    if (!last) {
        entry->value = pieces;
        return;
    }
    while (last->next)
        last = last->next;
    size_t length = strlen(last->text), more = strlen(pieces->text) + 1;
    last->text = checked(realloc(last->text, length + more));
    memcpy(last->text + length, pieces->text, more);
    last->next = pieces->next;
}

static int all_are_whole(void) {
    for (size_t i = 0; i < BUCKETS; i++) {
        for (const Entry *entry = buckets[i]; entry; entry = entry->next) {
            uint32_t digest = 0;
            for (const Piece *piece = entry->value; piece; piece = piece->next)
                digest = digest_on(digest, piece->text);
            if (digest != entry->digest || *find(entry->key) != entry)
                return 0;
        }
    }
    return 1;
}

/* The child loses enough to run cycles of its own. The other threads go on meanwhile. */
static void check_in_child(FILE *out) {
    static void *volatile lost;
    pthread_mutex_lock(&lock);
    pid_t child = fork();
    pthread_mutex_unlock(&lock);
    if (child == 0) {
        for (int i = 0; i < CHILD_LEAKS; i++)
            lost = memset(checked(malloc(1000)), 'x', 1000);
        _exit(!lost || !all_are_whole());
    }
    int status = -1;
    waitpid(child, &status, 0);
    fprintf(out, ":%d\r\n", status);
}

static void execute(const char *verb, const char *key, const char *text, FILE *out) {
    Piece *pieces = text ? split(text) : NULL;
    pthread_mutex_lock(&lock);
    Entry **link = find(key), *entry = *link;
    if (pieces) {
        if (!entry) {
            entry = *link = checked(calloc(1, sizeof *entry));
            entry->key = checked(strdup(key));
        }
        if (*verb == 'S')
            drop_value(entry);
        append(entry, text, pieces);
        fprintf(out, *verb == 'S' ? "+OK\r\n" : ":%zu\r\n", entry->length);
    } else if (*verb == 'D') {
        fprintf(out, ":%d\r\n", entry != NULL);
        if (entry)
            *link = entry->next;
    } else if (entry) {
        fprintf(out, "$%zu\r\n", entry->length);
        for (const Piece *piece = entry->value; piece; piece = piece->next)
            fputs(piece->text, out);
        fputs("\r\n", out);
    } else {
        fputs("$-1\r\n", out);
    }
    pthread_mutex_unlock(&lock);
}

/* Replies gather in memory until a PING ends the batch. */
static void *serve(void *connection) {
    int fd = (int)(intptr_t)connection;
    FILE *in = checked(fdopen(fd, "r"));
    char *line = NULL, *replies;
    size_t capacity = 0, bytes;
    FILE *out = checked(open_memstream(&replies, &bytes));
    while (getline(&line, &capacity, in) > 0) {
        char *rest, *verb = strtok_r(checked(strdup(line)), " \n", &rest);
        char *key = strtok_r(NULL, " \n", &rest);
        if (key) {
            execute(verb, key, strtok_r(NULL, " \n", &rest), out);
        } else if (strcmp(verb, "FORK") == 0) {
            check_in_child(out);
        } else {
            fclose(out);
            dprintf(fd, "%s+PONG\r\n", replies);
            out = checked(open_memstream(&replies, &bytes));
        }
    }
    fclose(out);
    fclose(in);
    return NULL;
}
// NOLINTEND(clang-analyzer-unix.Malloc)

int main(int count, char **arguments) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    snprintf(address.sun_path, sizeof address.sun_path, "%s", arguments[count - 1]);
    int listener = socket(AF_UNIX, SOCK_STREAM, 0);
    if (count != 2 || bind(listener, (struct sockaddr *)&address, sizeof address) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        perror("server SOCKET");
        return 1;
    }
    signal(SIGPIPE, SIG_IGN);
    for (intptr_t fd; (fd = accept(listener, NULL, NULL)) >= 0;) {
        pthread_t thread;
        if (pthread_create(&thread, NULL, serve, (void *)fd) != 0 || pthread_detach(thread) != 0)
            break;
    }
    perror("server");
    return 1;
}
