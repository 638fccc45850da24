/* The sealed memory that tools map, and handing it to a recorder. */
#include "libisogc/os/sharing.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/un.h>

#include "libisogc/os/descriptors.h"
#include "libisogc/os/system.h"
#include "schema/shm.h"

bool sharing_create(void *at, size_t bytes) {
    /* Sizing a file past this limit would raise SIGXFSZ. */
    struct rlimit file_size = {0};
    sys(getrlimit, RLIMIT_FSIZE, &file_size);
    if (file_size.rlim_cur < bytes ||
        descriptor_adopt(FD_TELEMETRY,
                         sys(memfd_create, SHM_NAME, MFD_CLOEXEC | MFD_ALLOW_SEALING)) != 0)
        return false;
    int fd = descriptor(FD_TELEMETRY);
    if (sys(ftruncate, fd, bytes) == 0 &&
        sys(fcntl, fd, F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL) == 0 &&
        sys(mmap, at, bytes, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_FIXED, fd, 0) == (long)at)
        return true;
    descriptor_close(FD_TELEMETRY);
    return false;
}

void sharing_detach(void *at, size_t bytes) {
    sys(mmap, at, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS | MAP_FIXED, -1, 0);
}

static bool listener_is_trusted(long connection) {
    struct ucred peer = {.uid = (uid_t)-1};
    socklen_t length = sizeof peer;
    sys(getsockopt, connection, SOL_SOCKET, SO_PEERCRED, &peer, &length);
    return peer.uid == 0 || peer.uid == (uid_t)sys(geteuid);
}

static void send_descriptor(long connection, int fd) {
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
    struct iovec byte = {"", 1};
    struct msghdr message = {.msg_iov = &byte,
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = sizeof control};
    struct cmsghdr *header = (struct cmsghdr *)control;
    header->cmsg_len = CMSG_LEN(sizeof fd);
    header->cmsg_level = SOL_SOCKET;
    header->cmsg_type = SCM_RIGHTS;
    memcpy(CMSG_DATA(header), &fd, sizeof fd);
    sys(sendmsg, connection, &message, MSG_NOSIGNAL);
}

void sharing_announce(const char *name, size_t length) {
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    if (length == 0 || length >= sizeof address.sun_path)
        return;
    memcpy(address.sun_path + 1, name, length);
    long connection = sys(socket, AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
    if (connection < 0)
        return;
    size_t address_length = offsetof(struct sockaddr_un, sun_path) + 1 + length;
    if (sys(connect, connection, &address, address_length) == 0 && listener_is_trusted(connection))
        send_descriptor(connection, descriptor(FD_TELEMETRY));
    sys(close, connection);
}
