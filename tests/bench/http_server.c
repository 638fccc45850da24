/* A small HTTP server for http_load.py, which builds it for each way of managing memory. It listens
 * on loopback, and prints its port.
 *
 * Each request reads some rows from a cache of 64 MiB, builds a page from them piece by piece, and
 * replaces one row. */
#include <arpa/inet.h>
#include <microhttpd.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#if defined(WITH_LIBGC)
#include <gc.h>
#define NEW(bytes) GC_malloc(bytes)
#define NEW_BYTES(bytes) GC_malloc_atomic(bytes)
#elif defined(WITH_SCOPES)
#include <isogc.h>
#define NEW(bytes) isogc_alloc(bytes)
#define NEW_BYTES(bytes) isogc_alloc_bytes(bytes)
#else
#define NEW(bytes) malloc(bytes)
#define NEW_BYTES(bytes) malloc(bytes)
#endif

#ifndef WITH_SCOPES
#define isogc_request_begin() (void)0
#define isogc_request_end() (void)0
#define ISOGC_STORE(slot, value) (*(slot) = (value))
#endif

#ifdef WITH_FREE
#define FREE(pointer) free(pointer)
#else
#define FREE(pointer) (void)(pointer)
#endif

typedef struct Piece {
    struct Piece *next;
    char *text;
    size_t length;
} Piece;

enum { ROWS = 400000, ROWS_A_PAGE = 40 };

static Piece *cache[ROWS];

static size_t random_below(size_t limit) {
    static unsigned long seed;
    seed = seed * 6364136223846793005U + 1442695040888963407U;
    return (seed >> 33) % limit;
}

static Piece *new_piece(const char *text, size_t length) {
    Piece *piece = NEW(sizeof *piece);
    char *copy = NEW_BYTES(length);
    if (!piece || !copy)
        abort();
    *piece = (Piece){NULL, memcpy(copy, text, length), length};
    return piece;
}

static void free_pieces(Piece *piece) {
    for (Piece *next; piece; piece = next) {
        next = piece->next;
        FREE(piece->text);
        FREE(piece);
    }
}

static void replace_row(size_t row) {
    char text[192];
    memset(text, 'a' + (int)(row % 26), sizeof text);
    Piece *old = cache[row];
    ISOGC_STORE(&cache[row], new_piece(text, 32 + random_below(sizeof text - 32)));
    free_pieces(old);
}

static Piece *append(Piece *last, const char *text, size_t length) {
    return last->next = new_piece(text, length);
}

static struct MHD_Response *make_page(const char *url) {
    Piece *first = new_piece(url, strlen(url)), *last = first;
    for (int i = 0; i < ROWS_A_PAGE; i++) {
        size_t row = random_below(ROWS), half = cache[row]->length / 2;
        if (cache[row]->text[half] != 'a' + (int)(row % 26))
            abort();
        last = append(append(last, "<tr><td>", 8), cache[row]->text, half);
        last = append(append(last, "</td><td>", 9), cache[row]->text + half, half);
        last = append(last, "</td></tr>\n", 11);
    }
    size_t length = 0;
    for (Piece *piece = first; piece; piece = piece->next)
        length += piece->length;
    char *page = NEW_BYTES(length + 1), *end = page;
    for (Piece *piece = first; piece; piece = piece->next)
        end = mempcpy(end, piece->text, piece->length);
    struct MHD_Response *response =
        MHD_create_response_from_buffer(length, page, MHD_RESPMEM_MUST_COPY);
    FREE(page);
    free_pieces(first);
    return response; // NOLINT(clang-analyzer-unix.Malloc): one build leaks on purpose
}

/* Inlined, it would leave pointers in its caller's frame, and what they reach would survive. */
static __attribute__((noinline)) struct MHD_Response *handle(const char *url) {
    replace_row(random_below(ROWS));
    return make_page(url);
}

static enum MHD_Result answer(void *unused, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_bytes, void **state) {
    /* An answer at the first call, when only the headers are in, would close the connection. */
    if (!*state) {
        *state = connection;
        return MHD_YES;
    }
    isogc_request_begin();
    struct MHD_Response *response = handle(url);
    isogc_request_end();
    enum MHD_Result result = MHD_queue_response(connection, MHD_HTTP_OK, response);
    MHD_destroy_response(response);
    return result;
}

int main(void) {
    for (size_t row = 0; row < ROWS; row++)
        replace_row(row);
    struct sockaddr_in loopback = {AF_INET, 0, {htonl(INADDR_LOOPBACK)}};
    struct MHD_Daemon *daemon = MHD_start_daemon(MHD_USE_EPOLL, 0, NULL, NULL, answer, NULL,
                                                 MHD_OPTION_SOCK_ADDR, &loopback, MHD_OPTION_END);
    if (!daemon)
        return 1;
    printf("%d\n", MHD_get_daemon_info(daemon, MHD_DAEMON_INFO_BIND_PORT)->port);
    fflush(stdout);
    while (MHD_run_wait(daemon, -1) == MHD_YES)
        continue;
    return 1;
}
