/* Calls that give the kernel a pointer which it may hand back later, and those that get one back.
 *
 * A write is looked at only once the kernel has accepted it, since its buffer may be no buffer at
 * all. Until then the buffer is an argument of the call, and so a root. A reader that gets there
 * first leaves a pin behind, which keeps one object too many. */
#include <aio.h>
#include <mqueue.h>
#include <signal.h>
#include <stdio.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "libisogc/interpose/blocking.h"
#include "libisogc/interpose/messages.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/interpose/process.h"
#include "libisogc/os/cpu.h"

/* pins_send or pins_receive. */
typedef void Transfer(int fd, const void *bytes, size_t count);

/* The data stays with the kernel, or may never have been copied to the buffer. */
enum { NOT_TAKEN = MSG_PEEK | MSG_TRUNC };

static long sent(long result, long fd, long buffer) {
    if (result > 0)
        pins_send((int)fd, (const void *)buffer, (size_t)result);
    return result;
}

static long received(long result, long fd, long buffer, long flags) {
    if (result > 0 && !(flags & NOT_TAKEN))
        pins_receive((int)fd, (const void *)buffer, (size_t)result);
    return result;
}

static long each_part(long result, long fd, long vector, size_t count, Transfer *transfer) {
    enum { EDGE = ADDRESS_BYTES - 1 };
    const struct iovec *parts = (const struct iovec *)vector;
    /* For a pointer that straddles parts: the end of what has gone, then the start of the next. */
    uint8_t seam[2 * EDGE] = {0};
    for (size_t i = 0, left = result > 0 ? (size_t)result : 0; left && i < count; i++) {
        const uint8_t *part = parts[i].iov_base;
        size_t bytes = least(left, parts[i].iov_len), edge = least(bytes, EDGE);
        left -= bytes;
        if (!bytes || !part)
            continue;
        memcpy(seam + EDGE, part, edge);
        transfer((int)fd, seam, EDGE + edge);
        transfer((int)fd, part, bytes);
        memmove(seam, edge == EDGE ? part + bytes - EDGE : seam + edge, EDGE);
    }
    return result;
}

static void note_passed_descriptors(struct msghdr *message) {
    for (struct cmsghdr *part = CMSG_FIRSTHDR(message); part; part = CMSG_NXTHDR(message, part)) {
        bool passes = part->cmsg_level == SOL_SOCKET && part->cmsg_type == SCM_RIGHTS;
        for (size_t i = 0; passes && CMSG_LEN((i + 1) * sizeof(int)) <= part->cmsg_len; i++)
            pins_note_duplicate(((const int *)CMSG_DATA(part))[i]);
    }
}

static long one_message(long result, long fd, long header, long flags, Transfer *transfer) {
    struct msghdr *message = (struct msghdr *)header;
    if (result < 0 || flags & NOT_TAKEN)
        return result;
    if (transfer == pins_send)
        note_passed_descriptors(message);
    return each_part(result, fd, (long)message->msg_iov, message->msg_iovlen, transfer);
}

static long each_message(long result, long fd, long vector, long flags, Transfer *transfer) {
    const struct mmsghdr *messages = (const struct mmsghdr *)vector;
    for (int i = 0; i < (int)result; i++)
        one_message(messages[i].msg_len, fd, (long)&messages[i].msg_hdr, flags, transfer);
    return result;
}

/* The call's first argument is a descriptor, and `after` says what to make of its result. */
#define MOVES_DATA(name, after, ...)                                                               \
    WRAPPER(name) {                                                                                \
        return files_hides((int)a) ? -1 : after(CALL_PARKED(name), a, b, ##__VA_ARGS__);           \
    }

MOVES_DATA(write, sent);
MOVES_DATA(send, sent);
MOVES_DATA(sendto, sent);
MOVES_DATA(read, received, 0);
MOVES_DATA(__read_chk, received, 0);
MOVES_DATA(recv, received, d);
MOVES_DATA(__recv_chk, received, e);
MOVES_DATA(recvfrom, received, d);
MOVES_DATA(__recvfrom_chk, received, e);
MOVES_DATA(writev, each_part, (unsigned)c, pins_send);
MOVES_DATA(pwritev2, each_part, (unsigned)c, pins_send);
MOVES_DATA(pwritev64v2, each_part, (unsigned)c, pins_send);
MOVES_DATA(readv, each_part, (unsigned)c, pins_receive);
MOVES_DATA(preadv2, each_part, (unsigned)c, pins_receive);
MOVES_DATA(preadv64v2, each_part, (unsigned)c, pins_receive);
MOVES_DATA(sendmsg, one_message, 0, pins_send);
MOVES_DATA(recvmsg, one_message, c, pins_receive);
MOVES_DATA(sendmmsg, each_message, 0, pins_send);
MOVES_DATA(recvmmsg, each_message, d, pins_receive);

/* A stream makes its system calls out of our sight. It may call back into the program, so the
 * thread is not parked. One with no descriptor keeps its data in memory. */
static long streamed(long items, long buffer, long item_bytes, long stream, Transfer *transfer) {
    int fd = items > 0 ? ((FILE *)stream)->_fileno : -1;
    if (fd >= 0)
        transfer(fd, (const void *)buffer, (size_t)items * (size_t)item_bytes);
    return items;
}

#define STREAMS(name, item_bytes, stream, transfer)                                                \
    WRAPPER(name) {                                                                                \
        return streamed(CALL_REAL(name), a, item_bytes, stream, transfer);                         \
    }

STREAMS(fwrite, b, d, pins_send);
STREAMS(fwrite_unlocked, b, d, pins_send);
STREAMS(fread, b, d, pins_receive);
STREAMS(fread_unlocked, b, d, pins_receive);
STREAMS(__fread_chk, c, e, pins_receive);
STREAMS(__fread_unlocked_chk, c, e, pins_receive);

/* The pipe goes on using the program's own pages. */
static long lent(long result, long vector, long count) {
    for (size_t i = 0; result > 0 && i < (size_t)count; i++)
        pin_for_a_while((Address)((const struct iovec *)vector)[i].iov_base);
    return result;
}

WRAPPER(vmsplice) {
    return lent(CALL_PARKED(vmsplice), b, c);
}

WRAPPER(mq_receive) {
    return received(CALL_PARKED(mq_receive), NO_DESCRIPTOR, b, 0);
}

WRAPPER(mq_timedreceive) {
    return received(CALL_PARKED(mq_timedreceive), NO_DESCRIPTOR, b, 0);
}

/* These return 0 when all of the message has gone. */
static long queued(long result, long buffer, long bytes) {
    if ((int)result == 0)
        sent(bytes, NO_DESCRIPTOR, buffer);
    return result;
}

WRAPPER(mq_send) {
    return queued(CALL_PARKED(mq_send), b, c);
}

WRAPPER(mq_timedsend) {
    return queued(CALL_PARKED(mq_timedsend), b, c);
}

/* A System V message starts with its type. */
WRAPPER(msgsnd) {
    return queued(CALL_PARKED(msgsnd), b + (long)sizeof(long), c);
}

WRAPPER(msgrcv) {
    return received(CALL_PARKED(msgrcv), NO_DESCRIPTOR, b + (long)sizeof(long), 0);
}

/* For the calls that take a pointer by value. */
static long queued_value(long result, long value) {
    return queued(result, (long)&value, sizeof value);
}

WRAPPER(eventfd_write) {
    return queued_value(CALL_PARKED(eventfd_write), b);
}

WRAPPER(eventfd_read) {
    long result = CALL_PARKED(eventfd_read);
    received((int)result == 0 ? (long)sizeof(long) : 0, NO_DESCRIPTOR, b, 0);
    return result;
}

/* The handler may run before the call returns, so these pin first. */
static long queue_signal(AnyFunction *function, long target, long number, long value) {
    pins_send(NO_DESCRIPTOR, &value, sizeof value);
    long result = function(target, number, value, 0, 0, 0);
    if ((int)result != 0)
        pins_receive(NO_DESCRIPTOR, &value, sizeof value);
    return result;
}

DEFINE_REAL(sigqueue);
DEFINE_REAL(pthread_sigqueue);

EXPORT int sigqueue(pid_t process, int number, const union sigval value) {
    return (int)queue_signal(real_function(&real_sigqueue), process, number, (long)value.sival_ptr);
}

EXPORT int pthread_sigqueue(pthread_t thread, int number, const union sigval value) {
    return (int)queue_signal(real_function(&real_pthread_sigqueue), (long)thread, number,
                             (long)value.sival_ptr);
}

static long epoll_changed(long result, long epoll, long operation, long fd, long event) {
    if ((int)result == 0) {
        Address value = (int)operation == EPOLL_CTL_DEL
                            ? 0
                            : (Address)((const struct epoll_event *)event)->data.u64;
        /* An ADD that finds an old entry means that the descriptor was closed out of our sight. */
        pin_set(PIN_EPOLL, (uint32_t)fd, (uint32_t)epoll, value, (int)operation == EPOLL_CTL_ADD);
    }
    return result;
}

WRAPPER(epoll_ctl) {
    return epoll_changed(CALL_REAL(epoll_ctl), a, b, c, d);
}

static Address value_of(long notification) {
    return notification ? (Address)((const struct sigevent *)notification)->sigev_value.sival_ptr
                        : 0;
}

WRAPPER(timer_create) {
    long result = CALL_REAL(timer_create);
    if ((int)result == 0)
        pin_set(PIN_TIMER, *(const uint64_t *)c, 0, value_of(b), true);
    return result;
}

/* Its last signal may still be pending. */
WRAPPER(timer_delete) {
    sigset_t pending;
    long result = CALL_REAL(timer_delete);
    if ((int)result == 0)
        pins_drop(PIN_TIMER, (uint64_t)a, sigpending(&pending) != 0 || !sigisemptyset(&pending));
    return result;
}

/* For SIGEV_THREAD too, glibc leaves the value with the kernel. */
static long notice_set(long result, long queue, long notification) {
    if ((int)result == 0)
        pin_set(PIN_QUEUE_NOTICE, (uint32_t)queue, 0, value_of(notification), true);
    return result;
}

WRAPPER(mq_notify) {
    return notice_set(CALL_REAL(mq_notify), a, b);
}

/* glibc finishes POSIX AIO with a queued signal of its own. */
static void expect_signal(const struct sigevent *event) {
    if (event && event->sigev_notify == SIGEV_SIGNAL && event->sigev_signo)
        pins_send(NO_DESCRIPTOR, &event->sigev_value, sizeof event->sigev_value);
}

#define NOTIFIES(name, block)                                                                      \
    WRAPPER(name) {                                                                                \
        expect_signal(&((const struct aiocb *)(block))->aio_sigevent);                             \
        return CALL_REAL(name);                                                                    \
    }

NOTIFIES(aio_read, a);
NOTIFIES(aio_read64, a);
NOTIFIES(aio_write, a);
NOTIFIES(aio_write64, a);
NOTIFIES(aio_fsync, b);
NOTIFIES(aio_fsync64, b);

static void expect_signals(int mode, struct aiocb *const *list, int count, long event) {
    for (int i = 0; i < count; i++)
        if (list[i] && list[i]->aio_lio_opcode != LIO_NOP)
            expect_signal(&list[i]->aio_sigevent);
    if (mode == LIO_NOWAIT)
        expect_signal((const struct sigevent *)event);
}

#define NOTIFIES_FOR_LIST(name)                                                                    \
    WRAPPER(name) {                                                                                \
        expect_signals((int)a, (struct aiocb *const *)b, (int)c, d);                               \
        return CALL_REAL(name);                                                                    \
    }

NOTIFIES_FOR_LIST(lio_listio);
NOTIFIES_FOR_LIST(lio_listio64);

long messages_after_syscall(long number, long result, const long *argument) {
    long a = argument[0], b = argument[1], c = argument[2], d = argument[3];
    switch (number) {
    case SYS_write:
    case SYS_sendto:
        return sent(result, a, b);
    case SYS_read:
    case SYS_recvfrom:
        return received(result, a, b, number == SYS_read ? 0 : d);
    case SYS_writev:
    case SYS_pwritev2:
        return each_part(result, a, b, (unsigned)c, pins_send);
    case SYS_readv:
    case SYS_preadv2:
        return each_part(result, a, b, (unsigned)c, pins_receive);
    case SYS_sendmsg:
        return one_message(result, a, b, 0, pins_send);
    case SYS_recvmsg:
        return one_message(result, a, b, c, pins_receive);
    case SYS_sendmmsg:
        return each_message(result, a, b, 0, pins_send);
    case SYS_recvmmsg:
        return each_message(result, a, b, d, pins_receive);
    case SYS_vmsplice:
        return lent(result, b, c);
    case SYS_mq_timedsend:
        return queued(result, b, c);
    case SYS_mq_timedreceive:
        return received(result, NO_DESCRIPTOR, b, 0);
    case SYS_msgsnd:
        return queued(result, b + (long)sizeof(long), c);
    case SYS_msgrcv:
        return received(result, NO_DESCRIPTOR, b + (long)sizeof(long), 0);
    case SYS_mq_notify:
        return notice_set(result, a, b);
    case SYS_epoll_ctl:
        return epoll_changed(result, a, b, c, d);
    case SYS_rt_sigqueueinfo:
        return result ? result : queued_value(0, (long)((const siginfo_t *)c)->si_ptr);
    case SYS_rt_tgsigqueueinfo:
        return result ? result : queued_value(0, (long)((const siginfo_t *)d)->si_ptr);
    case SYS_timer_create:
        if (result == 0)
            pin_set(PIN_TIMER, *(const uint32_t *)c, 0, value_of(b), true);
        return result;
    default:
        return result;
    }
}
