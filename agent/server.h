/* Serves /metrics over HTTP, from a thread of its own. */
#ifndef ISOGC_AGENT_SERVER_H
#define ISOGC_AGENT_SERVER_H

#include <netdb.h>

#include "agent/common/error.h"
#include "agent/metrics.h"

typedef struct {
    struct MHD_Daemon *daemon;
    char url[NI_MAXHOST + NI_MAXSERV + 32];
} Server;

/* The address is PORT (on loopback), :PORT (the same), HOST:PORT or [IPV6]:PORT. Port 0 lets the
 * kernel choose. */
bool server_start(Server *server, const char *address, Metrics *metrics, Error *error);
void server_stop(Server *server);

#endif
