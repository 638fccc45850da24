/* Pointers that only the kernel holds. */
#include <aio.h>
#include <linux/aio_abi.h>
#include <linux/io_uring.h>
#include <mqueue.h>
#include <netinet/in.h>
#include <sys/epoll.h>
#include <sys/eventfd.h>
#include <sys/msg.h>
#include <sys/socket.h>
#include <sys/uio.h>
#include <time.h>

#include "tests/programs/harness.h"

enum { WORD = sizeof(void *) };

static int watch(int epoll, int operation, int fd, void *pointer) {
    CHECK(epoll_ctl(epoll, operation, fd, &(struct epoll_event){EPOLLIN, {pointer}}) == 0);
    return fd;
}

static int watch_treasure(int epoll) {
    return watch(epoll, EPOLL_CTL_ADD, eventfd(1, 0), treasure());
}

static void prove_events(int epoll) {
    struct epoll_event events[TREASURES];
    prove();
    CHECK(epoll_wait(epoll, events, TREASURES, 0) == TREASURES);
    for (size_t i = 0; i < TREASURES; i++)
        check_treasure(events[i].data.ptr);
}

/* A pin that is never dropped would be a leak of our making. */
static void check_released(void) {
    collect();
    collect();
    leak(200 * MIB);
    CHECK(take_lost_treasures() >= TREASURES - 4);
}

CASE(epoll_data) {
    int epoll = epoll_create1(0), other = epoll_create1(0);
    FOR_EACH_TREASURE(i) {
        int fd = watch(epoll, EPOLL_CTL_ADD, eventfd(1, 0), i % 2 ? NULL : treasure());
        if (i % 2)
            watch(epoll, EPOLL_CTL_MOD, fd, treasure());
        watch(other, EPOLL_CTL_ADD, fd, treasure());
    }
    prove_events(epoll);
}

CASE(epoll_data_by_raw_call) {
    int epoll = epoll_create1(0);
    FOR_EACH_TREASURE(i) {
        struct epoll_event event = {EPOLLIN, {treasure()}};
        CHECK(syscall(SYS_epoll_ctl, epoll, EPOLL_CTL_ADD, eventfd(1, 0), &event) == 0);
    }
    prove_events(epoll);
}

/* A registration lasts as long as any descriptor of the file, and its number is used again. */
CASE(epoll_data_of_a_closed_twin) {
    int epoll = epoll_create1(0);
    FOR_EACH_TREASURE(i) {
        int fd = watch_treasure(epoll);
        CHECK((i % 2 ? dup(fd) : syscall(SYS_fcntl, fd, F_DUPFD, 100)) >= 0 && close(fd) == 0);
    }
    prove_events(epoll);
}

CASE(epoll_data_after_a_failed_dup2) {
    int epoll = epoll_create1(0);
    FOR_EACH_TREASURE(i) {
        CHECK(dup2(-1, watch_treasure(epoll)) == -1);
    }
    prove_events(epoll);
}

CASE(epoll_data_of_a_descriptor_in_transit) {
    int epoll = epoll_create1(0), ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_DGRAM, 0, ends) == 0);
    FOR_EACH_TREASURE(i) {
        int fd = watch_treasure(epoll);
        _Alignas(struct cmsghdr) char control[CMSG_SPACE(sizeof fd)] = {0};
        struct msghdr message = {.msg_control = control, .msg_controllen = sizeof control};
        *CMSG_FIRSTHDR(&message) = (struct cmsghdr){CMSG_LEN(sizeof fd), SOL_SOCKET, SCM_RIGHTS};
        memcpy(CMSG_DATA(CMSG_FIRSTHDR(&message)), &fd, sizeof fd);
        CHECK(sendmsg(ends[0], &message, MSG_DONTWAIT) == 0 && close(fd) == 0);
    }
    prove_events(epoll);
}

CASE(epoll_data_is_let_go) {
    int epoll = epoll_create1(0);
    FOR_EACH_TREASURE(i) {
        int fd = watch_treasure(epoll);
        if (i % 3 == 0)
            close(fd);
        else
            watch(epoll, i % 3 == 1 ? EPOLL_CTL_DEL : EPOLL_CTL_MOD, fd, NULL);
    }
    check_released();
}

static sigset_t blocked_signal(void) {
    sigset_t set;
    sigemptyset(&set);
    sigaddset(&set, SIGRTMIN);
    sigprocmask(SIG_BLOCK, &set, NULL);
    return set;
}

static struct sigevent notification(void) {
    return (struct sigevent){
        .sigev_notify = SIGEV_SIGNAL, .sigev_signo = SIGRTMIN, .sigev_value.sival_ptr = treasure()};
}

static void take_signals(void) {
    sigset_t set = blocked_signal();
    for (size_t i = 0; i < TREASURES; i++) {
        siginfo_t info;
        CHECK(sigwaitinfo(&set, &info) == SIGRTMIN);
        check_treasure(info.si_ptr);
    }
}

static sem_t called;

static void call_back(union sigval value) {
    check_treasure(value.sival_ptr);
    sem_post(&called);
}

static void prove_timers(int notify) {
    timer_t timers[TREASURES];
    blocked_signal();
    FOR_EACH_TREASURE(i) {
        struct sigevent event = notification();
        event.sigev_notify = notify;
        event.sigev_notify_function = call_back;
        CHECK(timer_create(CLOCK_MONOTONIC, &event, &timers[i]) == 0);
    }
    prove();
    for (size_t i = 0; i < TREASURES; i++)
        CHECK(timer_settime(timers[i], 0, &(struct itimerspec){.it_value = {0, 1}}, NULL) == 0);
}

CASE(timers) {
    prove_timers(SIGEV_SIGNAL);
    take_signals();
}

CASE(timers_with_threads) {
    prove_timers(SIGEV_THREAD);
    for (size_t i = 0; i < TREASURES; i++)
        wait_for(&called);
}

CASE(queued_signals) {
    blocked_signal();
    FOR_EACH_TREASURE(i) {
        union sigval value = {.sival_ptr = treasure()};
        CHECK((i % 2 ? sigqueue(getpid(), SIGRTMIN, value)
                     : pthread_sigqueue(pthread_self(), SIGRTMIN, value)) == 0);
    }
    prove();
    take_signals();
    check_released();
}

CASE(signals_of_finished_reads) {
    int fd = open("/dev/zero", O_RDONLY);
    blocked_signal();
    FOR_EACH_TREASURE(i) {
        char byte;
        struct aiocb request = {
            .aio_fildes = fd, .aio_lio_opcode = LIO_READ, .aio_buf = &byte, .aio_nbytes = 1};
        struct sigevent event = notification();
        request.aio_sigevent = i % 3 == 2 ? (struct sigevent){.sigev_notify = SIGEV_NONE} : event;
        struct aiocb *list[] = {&request};
        CHECK((i % 3 ? lio_listio(LIO_NOWAIT, list, 1, i % 3 == 2 ? &event : NULL)
                     : aio_read(&request)) == 0);
        while (aio_error(&request) == EINPROGRESS)
            sched_yield();
    }
    prove();
    take_signals();
}

/* Sends a pointer, in each of the ways to write. */
static void send_treasure(int fd, size_t way) {
    void *pointer = treasure();
    struct iovec whole = {&pointer, WORD}, halves[] = {{&pointer, 3}, {(char *)&pointer + 3, 5}};
    long sent = way % 6 == 0   ? write(fd, &pointer, WORD)
                : way % 6 == 1 ? writev(fd, &whole, 1)
                : way % 6 == 2 ? writev(fd, halves, 2)
                : way % 6 == 3 ? pwritev2(fd, &whole, 1, -1, 0)
                : way % 6 == 4 ? syscall(SYS_write, fd, &pointer, WORD)
                               : syscall(SYS_writev, fd, &whole, 1);
    CHECK(sent == WORD);
}

static void receive_treasures(int fd) {
    for (size_t i = 0; i < TREASURES; i++) {
        void *pointer;
        CHECK((i % 2 ? read(fd, &pointer, WORD) : readv(fd, &(struct iovec){&pointer, WORD}, 1)) ==
              WORD);
        check_treasure(pointer);
    }
}

CASE(pipe) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    FOR_EACH_TREASURE(i) {
        send_treasure(ends[1], i);
    }
    prove();
    receive_treasures(ends[0]);
    check_released();
}

CASE(pipe_with_tags) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    FOR_EACH_TREASURE(i) {
        uintptr_t word = (uintptr_t)treasure() | (i + 1) << 56;
        CHECK(write(ends[1], &word, WORD) == WORD);
    }
    prove();
}

static void pass_tagged(const int *ends, uintptr_t word) {
    word |= 1UL << 60;
    CHECK(write(ends[1], &word, WORD) == WORD && read(ends[0], &word, WORD) == WORD);
}

/* Neither a tagged copy that comes back, nor what a buffer held before, is the one in the pipe. */
CASE(pipe_beside_other_copies) {
    int kept[2], passing[2], connection = socket(AF_INET, SOCK_STREAM, 0);
    struct sockaddr_in own = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    CHECK(pipe(kept) == 0 && pipe(passing) == 0);
    if (bind(connection, &own, sizeof own) != 0 ||
        getsockname(connection, &own, &(socklen_t){sizeof own}) != 0 ||
        connect(connection, &own, sizeof own) != 0)
        skip("cannot connect a socket to itself");
    FOR_EACH_TREASURE(i) {
        uintptr_t word = (uintptr_t)treasure();
        CHECK(write(kept[1], &word, WORD) == WORD && write(connection, "discard.", WORD) == WORD);
        CHECK(recv(connection, &word, WORD, MSG_TRUNC | MSG_WAITALL) == WORD);
        pass_tagged(passing, word);
    }
    /* Only so many tagged ones are held. */
    for (int i = 0; i < 5000; i++)
        pass_tagged(passing, (uintptr_t)malloc(1));
    prove();
}

static int sink;

/* Encrypted data now and then matches an object's address, with any bits above it. */
static void leak_and_send_noise(size_t bytes) {
    for (size_t done = 0; done < bytes; done += 4 * KIB) {
        uintptr_t word = (uintptr_t)memset(malloc(4000), 1, 4000) | 0x5ab3UL << 48;
        CHECK(write(sink, &word, WORD) == WORD);
    }
}

CASE(noise_sent_away_is_let_go) {
    FILE *reader = popen("cat > /dev/null", "w");
    sink = fileno(reader);
    prove_with(leak_and_send_noise, 200 * MIB, 100 * MIB);
    CHECK(pclose(reader) == 0);
}

CASE(pipe_through_a_stream) {
    int ends[2];
    CHECK(pipe(ends) == 0);
    FILE *out = fdopen(ends[1], "w"), *in = fdopen(ends[0], "r");
    FOR_EACH_TREASURE(i) {
        void *pointer = treasure();
        CHECK(fwrite(&pointer, WORD, 1, out) == 1 && fflush(out) == 0);
    }
    prove();
    fclose(out);
    for (void *pointer; fread(&pointer, WORD, 1, in) == 1;)
        check_treasure(pointer);
    fclose(in);
    check_released();
}

/* The pipe refers to the object's own pages, which is why such a program never frees it. */
CASE(pages_lent_to_a_pipe) {
    int ends[2];
    CHECK(pipe(ends) == 0 && fcntl(ends[1], F_SETPIPE_SZ, 2 * TREASURES * PAGE) > 0);
    FOR_EACH_TREASURE(i) {
        struct iovec lent = {treasure(), OBJECT_BYTES};
        CHECK((i % 2 ? vmsplice(ends[1], &lent, 1, 0)
                     : syscall(SYS_vmsplice, ends[1], &lent, 1, 0)) == OBJECT_BYTES);
    }
    prove();
}

CASE(socket) {
    int ends[2];
    CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, ends) == 0);
    FOR_EACH_TREASURE(i) {
        void *pointer = treasure();
        struct mmsghdr one = {{.msg_iov = &(struct iovec){&pointer, WORD}, .msg_iovlen = 1}};
        CHECK(i % 5 == 0   ? send(ends[0], &pointer, WORD, 0) == WORD
              : i % 5 == 1 ? sendto(ends[0], &pointer, WORD, 0, NULL, 0) == WORD
              : i % 5 == 2 ? sendmsg(ends[0], &one.msg_hdr, 0) == WORD
              : i % 5 == 3 ? syscall(SYS_sendmsg, ends[0], &one.msg_hdr, 0) == WORD
                           : sendmmsg(ends[0], &one, 1, 0) == 1);
    }
    void *volatile first;
    CHECK(recv(ends[1], (void *)&first, WORD, MSG_PEEK) == WORD);
    first = NULL;
    prove();
    receive_treasures(ends[1]);
}

CASE(event_descriptors) {
    FOR_EACH_TREASURE(i) {
        eventfd_t value = (uintptr_t)treasure();
        CHECK(i % 2 ? eventfd_write(eventfd(0, 0), value) == 0
                    : write(eventfd(0, 0), &value, WORD) == WORD);
    }
    prove();
}

static int system_v_queue;

static void remove_queue(void) {
    msgctl(system_v_queue, IPC_RMID, NULL);
}

CASE(message_queues) {
    char name[32];
    snprintf(name, sizeof name, "/isogc-test-%d", getpid());
    mqd_t queue = mq_open(name, O_RDWR | O_CREAT, 0600, &(struct mq_attr){0, 8, WORD, 0});
    if (queue < 0 || mq_unlink(name) != 0 || (system_v_queue = msgget(IPC_PRIVATE, 0600)) < 0)
        skip("no message queues");
    atexit(remove_queue);
    FOR_EACH_TREASURE(i) {
        void *message[] = {(void *)1, treasure()};
        CHECK((i < 4   ? mq_send(queue, (char *)&message[1], WORD, 0)
               : i < 8 ? syscall(SYS_mq_timedsend, queue, &message[1], WORD, 0, NULL)
               : i % 2 ? msgsnd(system_v_queue, message, WORD, 0)
                       : syscall(SYS_msgsnd, system_v_queue, message, WORD, 0)) == 0);
    }
    prove();
}

/* As liburing and libaio do, with no help from the C library. */
static long inline_call(long number, long first, void *second) {
    __asm__ volatile("syscall" : "+a"(number) : "D"(first), "S"(second) : "rcx", "r11", "memory");
    errno = number < 0 ? (int)-number : 0;
    return number;
}

static void prove_unseen(unsigned notice) {
    FOR_EACH_TREASURE(i) {
        treasure();
    }
    prove_stood_down(notice);
}

CASE(io_uring_stands_down) {
    if (syscall(SYS_io_uring_setup, 8, &(struct io_uring_params){0}) < 0)
        skip("no io_uring");
    prove_unseen(NOTICE_IO_URING);
}

CASE(inline_io_uring_stands_down) {
    long ring = inline_call(SYS_io_uring_setup, 8, &(struct io_uring_params){0});
    if (ring < 0)
        skip("no io_uring");
    map(PAGE, MAP_SHARED, (int)ring);
    prove_unseen(NOTICE_IO_URING);
}

CASE(kernel_aio_stands_down) {
    if (syscall(SYS_io_setup, 8, &(aio_context_t){0}) < 0)
        skip("no kernel AIO");
    prove_unseen(NOTICE_KERNEL_AIO);
}

CASE(inline_kernel_aio_stands_down) {
    if (inline_call(SYS_io_setup, 8, &(aio_context_t){0}) < 0)
        skip("no kernel AIO");
    prove_unseen(NOTICE_KERNEL_AIO);
}
