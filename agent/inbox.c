/* Receives memfds. The socket is abstract, so nothing is left behind, and anyone can reach it, so
 * callers are checked and their number is bounded. */
#include "agent/inbox.h"

#include <errno.h>
#include <inttypes.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/random.h>
#include <sys/socket.h>
#include <sys/un.h>
#include <unistd.h>

static bool wake_on(const Inbox *inbox, int socket) {
    return epoll_ctl(inbox->ready, EPOLL_CTL_ADD, socket,
                     &(struct epoll_event){.events = EPOLLIN}) == 0;
}

bool inbox_open(Inbox *inbox, Error *error) {
    uint64_t random = 0;
    bool named = getrandom(&random, sizeof random, 0) == sizeof random;
    *inbox = (Inbox){.ready = epoll_create1(EPOLL_CLOEXEC),
                     .listener = socket(AF_UNIX, SOCK_SEQPACKET | SOCK_NONBLOCK | SOCK_CLOEXEC, 0)};
    size_t length = (size_t)snprintf(inbox->name, sizeof inbox->name, "isogc-%016" PRIx64, random);
    struct sockaddr_un address = {.sun_family = AF_UNIX};
    memcpy(address.sun_path + 1, inbox->name, length);
    socklen_t size = (socklen_t)(offsetof(struct sockaddr_un, sun_path) + 1 + length);
    if (named && bind(inbox->listener, (struct sockaddr *)&address, size) == 0 &&
        listen(inbox->listener, SOMAXCONN) == 0 && wake_on(inbox, inbox->listener))
        return true;
    error_set(error, "cannot make the recorder's socket: %s", strerror(errno));
    inbox_close(inbox);
    return false;
}

static void hang_up(Inbox *inbox, size_t index) {
    close(inbox->callers[index]);
    inbox->caller_count--;
    memmove(&inbox->callers[index], &inbox->callers[index + 1],
            (inbox->caller_count - index) * sizeof(int));
}

void inbox_close(Inbox *inbox) {
    while (inbox->caller_count)
        hang_up(inbox, 0);
    close(inbox->listener);
    close(inbox->ready);
}

/* The descriptor sent, or -1: with errno EAGAIN if it may still come. */
static int receive(int caller, pid_t *pid) {
    struct ucred peer;
    socklen_t size = sizeof peer;
    if (getsockopt(caller, SOL_SOCKET, SO_PEERCRED, &peer, &size) != 0)
        return -1;
    errno = EPERM;
    if (geteuid() != 0 && peer.uid != geteuid())
        return -1;
    /* With room for exactly one descriptor, the kernel closes any others. */
    _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof(int))];
    char byte;
    struct msghdr message = {.msg_iov = &(struct iovec){&byte, 1},
                             .msg_iovlen = 1,
                             .msg_control = control,
                             .msg_controllen = CMSG_LEN(sizeof(int))};
    if (recvmsg(caller, &message, MSG_CMSG_CLOEXEC) < 0)
        return -1;
    const struct cmsghdr *header = CMSG_FIRSTHDR(&message);
    int memfd = -1;
    if (header && header->cmsg_type == SCM_RIGHTS && header->cmsg_len == CMSG_LEN(sizeof(int)))
        memcpy(&memfd, CMSG_DATA(header), sizeof memfd);
    *pid = peer.pid;
    errno = EPROTO;
    return memfd;
}

static bool answer(Inbox *inbox) {
    int caller = accept4(inbox->listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);
    if (caller < 0)
        return false;
    inbox->callers[inbox->caller_count++] = caller;
    return true;
}

int inbox_take(Inbox *inbox, pid_t *pid) {
    for (size_t i = 0, turns = 0; turns < 2 * (size_t)INBOX_CALLERS; turns++) {
        if (i == INBOX_CALLERS) {
            hang_up(inbox, 0);
            i--;
        }
        bool is_new = i == inbox->caller_count;
        if (is_new && !answer(inbox))
            break;
        int memfd = receive(inbox->callers[i], pid);
        if (memfd < 0 && errno == EAGAIN && (!is_new || wake_on(inbox, inbox->callers[i]))) {
            i++;
            continue;
        }
        hang_up(inbox, i);
        if (memfd >= 0)
            return memfd;
    }
    return -1;
}
