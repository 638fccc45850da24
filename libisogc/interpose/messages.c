/* Calls that give the kernel a pointer which it may hand back later, and those that get one back.
 *
 * A write is looked at only once the kernel has accepted it, since its buffer may be no buffer at
 * all. Until then the buffer is an argument of the call, and so a root. A reader that gets there
 * first leaves a pin behind, which keeps one object too many. */
#include <aio.h>
#include <mqueue.h>
#include <signal.h>
#include <sys/epoll.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/uio.h>

#include "libisogc/interpose/blocking.h"
#include "libisogc/interpose/messages.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/os/cpu.h"

enum { NO_DESCRIPTOR = -1 };

static long sent(long result, long fd, long buffer) {
    if (result > 0)
        pins_send((int)fd, (const void *)buffer, (size_t)result);
    return result;
}

/* A datagram may be longer than its buffer. */
static long received(long result, long buffer, long capacity, long flags) {
    if (result > 0 && buffer && !(flags & MSG_PEEK))
        pins_receive((const void *)buffer, least((size_t)result, (size_t)capacity));
    return result;
}

static long each_part(long result, long fd, const struct iovec *parts, size_t count, bool sending) {
    for (size_t i = 0, left = result > 0 ? (size_t)result : 0; left && i < count; i++) {
        size_t bytes = least(left, parts[i].iov_len);
        if (sending)
            pins_send((int)fd, parts[i].iov_base, bytes);
        else
            pins_receive(parts[i].iov_base, bytes);
        left -= bytes;
    }
    return result;
}

static long each_message(long result, long fd, long messages, long flags, bool sending) {
    for (int i = 0; i < (int)result && !(flags & MSG_PEEK); i++) {
        const struct mmsghdr *message = (const struct mmsghdr *)messages + i;
        each_part(message->msg_len, fd, message->msg_hdr.msg_iov, message->msg_hdr.msg_iovlen,
                  sending);
    }
    return result;
}

static long whole_message(long result, long fd, long header, long flags, bool sending) {
    const struct msghdr *message = (const struct msghdr *)header;
    return result <= 0 || flags & MSG_PEEK
               ? result
               : each_part(result, fd, message->msg_iov, message->msg_iovlen, sending);
}

#define SENDS(name)                                                                                \
    WRAPPER(name) {                                                                                \
        return sent(CALL_PARKED(name), a, b);                                                      \
    }

#define RECEIVES(name, flags)                                                                      \
    WRAPPER(name) {                                                                                \
        return received(CALL_PARKED(name), b, c, flags);                                           \
    }

// clang-format off
SENDS(write) SENDS(send) SENDS(sendto)
RECEIVES(read, 0) RECEIVES(__read_chk, 0)
RECEIVES(recv, d) RECEIVES(__recv_chk, e) RECEIVES(recvfrom, d)
RECEIVES(mq_receive, 0) RECEIVES(mq_timedreceive, 0)
    // clang-format on

    WRAPPER(writev) {
    return each_part(CALL_PARKED(writev), a, (const struct iovec *)b, (unsigned)c, true);
}

WRAPPER(readv) {
    return each_part(CALL_PARKED(readv), a, (const struct iovec *)b, (unsigned)c, false);
}

WRAPPER(sendmsg) {
    return whole_message(CALL_PARKED(sendmsg), a, b, 0, true);
}

WRAPPER(recvmsg) {
    return whole_message(CALL_PARKED(recvmsg), a, b, c, false);
}

WRAPPER(sendmmsg) {
    return each_message(CALL_PARKED(sendmmsg), a, b, 0, true);
}

WRAPPER(recvmmsg) {
    return each_message(CALL_PARKED(recvmmsg), a, b, d, false);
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
    return received(CALL_PARKED(msgrcv), b + (long)sizeof(long), c, 0);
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
    received((int)result == 0 ? (long)sizeof(long) : 0, b, sizeof(long), 0);
    return result;
}

/* The handler may run before the call returns, so these pin first. */
static long queue_signal(AnyFunction *function, long target, long number, long value) {
    pins_send(NO_DESCRIPTOR, &value, sizeof value);
    long result = function(target, number, value, 0, 0, 0);
    if ((int)result != 0)
        pins_receive(&value, sizeof value);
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
WRAPPER(mq_notify) {
    long result = CALL_REAL(mq_notify);
    if ((int)result == 0)
        pin_set(PIN_QUEUE_NOTICE, (uint32_t)a, 0, value_of(b), true);
    return result;
}

/* glibc finishes these with a queued signal of its own. */
#define NOTIFIES(name, block)                                                                      \
    WRAPPER(name) {                                                                                \
        const struct sigevent *event = &((const struct aiocb *)(block))->aio_sigevent;             \
        if (event->sigev_notify == SIGEV_SIGNAL && event->sigev_signo)                             \
            pins_send(NO_DESCRIPTOR, &event->sigev_value, sizeof event->sigev_value);              \
        return CALL_REAL(name);                                                                    \
    }

// clang-format off
NOTIFIES(aio_read, a) NOTIFIES(aio_read64, a) NOTIFIES(aio_write, a) NOTIFIES(aio_write64, a)
NOTIFIES(aio_fsync, b) NOTIFIES(aio_fsync64, b)
    // clang-format on

    long messages_after_syscall(long number, long result, const long *argument) {
    switch (number) {
    case SYS_write:
    case SYS_sendto:
        return sent(result, argument[0], argument[1]);
    case SYS_read:
    case SYS_recvfrom:
        return received(result, argument[1], argument[2], number == SYS_read ? 0 : argument[3]);
    case SYS_epoll_ctl:
        return epoll_changed(result, argument[0], argument[1], argument[2], argument[3]);
    case SYS_rt_sigqueueinfo:
    case SYS_rt_tgsigqueueinfo:
        return result
                   ? result
                   : queued_value(
                         0,
                         (long)((const siginfo_t *)argument[number == SYS_rt_sigqueueinfo ? 2 : 3])
                             ->si_ptr);
    case SYS_timer_create:
        if (result == 0)
            pin_set(PIN_TIMER, *(const uint32_t *)argument[2], 0, value_of(argument[1]), true);
        return result;
    default:
        return result;
    }
}
