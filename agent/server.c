/* The HTTP side of the metrics, on libmicrohttpd. */
#include "agent/server.h"

#include <errno.h>
#include <microhttpd.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "agent/common/units.h"

enum { CONNECTIONS = 128, IDLE_SECONDS = 10 };

static enum MHD_Result answer(void *metrics, struct MHD_Connection *connection, const char *url,
                              const char *method, const char *version, const char *upload,
                              size_t *upload_size, void **state) {
    (void)version, (void)upload, (void)upload_size, (void)state;
    char *body = NULL;
    size_t size = 0;
    FILE *out = checked(open_memstream(&body, &size));
    unsigned status = MHD_HTTP_OK;
    if (strcmp(method, "GET") != 0 && strcmp(method, "HEAD") != 0)
        status = MHD_HTTP_METHOD_NOT_ALLOWED;
    else if (strcmp(url, "/metrics") != 0)
        status = MHD_HTTP_NOT_FOUND;
    if (status == MHD_HTTP_OK)
        metrics_write(metrics, out);
    else
        fputs("isogc-agent answers GET /metrics\n", out);
    fclose(out);
    struct MHD_Response *response =
        checked(MHD_create_response_from_buffer(size, body, MHD_RESPMEM_MUST_FREE));
    MHD_add_response_header(response, "Content-Type", "text/plain; version=0.0.4; charset=utf-8");
    MHD_add_response_header(response, "Allow", "GET, HEAD");
    enum MHD_Result result = MHD_queue_response(connection, status, response);
    MHD_destroy_response(response);
    return result;
}

static struct addrinfo *resolve(const char *address, Error *error) {
    const char *colon = strrchr(address, ':'), *port = colon ? colon + 1 : address;
    char host[NI_MAXHOST] = "127.0.0.1";
    if (colon && colon > address) {
        bool bracketed = *address == '[' && colon[-1] == ']';
        snprintf(host, sizeof host, "%.*s", (int)(colon - address) - 2 * bracketed,
                 address + bracketed);
    }
    uint64_t number;
    if (!parse_count(port, UINT16_MAX, &number)) {
        error_set(error,
                  "cannot listen on '%s': expected PORT or ADDR:PORT, with a port up to 65535",
                  address);
        return NULL;
    }
    struct addrinfo *found = NULL, hints = {.ai_socktype = SOCK_STREAM, .ai_flags = AI_NUMERICSERV};
    int problem = getaddrinfo(host, port, &hints, &found);
    if (problem)
        error_set(error, "cannot listen on '%s': %s", address, gai_strerror(problem));
    return problem ? NULL : found;
}

static int listen_on(const char *address, Error *error) {
    struct addrinfo *found = resolve(address, error);
    if (!found)
        return -1;
    int listener = socket(found->ai_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (listener < 0 ||
        setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) != 0 ||
        bind(listener, found->ai_addr, found->ai_addrlen) != 0 ||
        listen(listener, SOMAXCONN) != 0) {
        error_set(error, "cannot listen on '%s': %s", address, strerror(errno));
        close(listener);
        listener = -1;
    }
    freeaddrinfo(found);
    return listener;
}

static void describe(Server *server, int listener) {
    struct sockaddr_storage bound = {0};
    socklen_t size = sizeof bound;
    char host[NI_MAXHOST] = "", port[NI_MAXSERV] = "";
    getsockname(listener, (struct sockaddr *)&bound, &size);
    getnameinfo((struct sockaddr *)&bound, size, host, sizeof host, port, sizeof port,
                NI_NUMERICHOST | NI_NUMERICSERV);
    snprintf(server->url, sizeof server->url,
             bound.ss_family == AF_INET6 ? "http://[%s]:%s/metrics" : "http://%s:%s/metrics", host,
             port);
}

bool server_start(Server *server, const char *address, Metrics *metrics, Error *error) {
    int listener = listen_on(address, error);
    if (listener < 0)
        return false;
    describe(server, listener);
    /* With a descriptor for each process, select() would run out of bits. */
    server->daemon =
        MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD, 0, NULL, NULL, answer, metrics,
                         MHD_OPTION_LISTEN_SOCKET, listener, MHD_OPTION_CONNECTION_LIMIT,
                         CONNECTIONS, MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, MHD_OPTION_END);
    return server->daemon || error_set(error, "cannot start the HTTP server on '%s'", address);
}

void server_stop(Server *server) {
    if (server->daemon)
        MHD_stop_daemon(server->daemon);
}
