/* The caller's side of symbol resolution: finds each frame's module, keeps a helper for each
 * owner and root directory, and remembers its answers. */
#include "agent/symbols_helper.h"

#include <errno.h>
#include <fcntl.h>
#include <poll.h>
#include <search.h>
#include <signal.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/pidfd.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "agent/common/error.h"
#include "agent/common/numbers.h"
#include "agent/common/units.h"

enum {
    HELPERS = 16,
    PATIENCE_MS = 20000,
    EXIT_WAIT_MS = 100,     /* a helper stuck in a file system may not die at once */
    MOST_FAILURES = 4,      /* files that crash or hang one helper before it is given up */
    CACHE_BYTES = 16 << 20, /* for each helper; a full cache is emptied */
};

typedef struct {
    Question question;
    size_t length;
    char text[];
} Answer;

/* Answers are never shared between helpers: that would show one user what another can read. */
typedef struct {
    uid_t uid;
    gid_t gid;
    uint64_t root_mount;
    ino_t root_inode;
    int64_t used_ms; /* 0 in an empty slot */
    pid_t last_pid;
    bool running, busy;
    int root, socket, process;
    Question asked; /* while busy */
    int64_t asked_ms;
    Module failed[MOST_FAILURES];
    size_t failures;
    void *answers; /* a tsearch tree of Answer */
    size_t answer_bytes;
} Helper;

struct Symbols {
    Helper helpers[HELPERS];
    char paths[SHM_SITE_FRAMES][SHM_PATH_BYTES]; /* behind the last stack's module names */
};

static int64_t now_ms(void) {
    return (int64_t)(now_monotonic_ns() / MILLISECOND) + 1;
}

static void start_helper(Helper *helper) {
    int pair[2];
    if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, pair) != 0)
        return;
    char uid[16], gid[16];
    snprintf(uid, sizeof uid, "%u", helper->uid);
    snprintf(gid, sizeof gid, "%u", helper->gid);
    int high_root = fcntl(helper->root, F_DUPFD_CLOEXEC, HELPER_ROOT + 1);
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, pair[1], HELPER_SOCKET);
    posix_spawn_file_actions_adddup2(&actions, high_root, HELPER_ROOT);
    for (int fd = 0; fd <= STDERR_FILENO; fd++)
        posix_spawn_file_actions_addopen(&actions, fd, "/dev/null", O_RDWR, 0);
    /* In its own session it has no terminal, and outlives a Ctrl-C that the caller handles. */
    posix_spawnattr_t attributes;
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETSID);
    pid_t pid;
    helper->running =
        posix_spawn(&pid, "/proc/self/exe", &actions, &attributes,
                    (char *[]){(char *)HELPER_NAME, uid, gid, NULL}, (char *[]){NULL}) == 0;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&actions);
    close(high_root);
    close(pair[1]);
    if (!helper->running) {
        close(pair[0]);
        return;
    }
    helper->socket = pair[0];
    helper->process = pidfd_open(pid, 0); /* the pid may be reused if the caller reaps any child */
}

static void stop_helper(Helper *helper) {
    if (!helper->running)
        return;
    close(helper->socket);
    pidfd_send_signal(helper->process, SIGKILL, NULL, 0);
    poll(&(struct pollfd){.fd = helper->process, .events = POLLIN}, 1, EXIT_WAIT_MS);
    waitid(P_PIDFD, (id_t)helper->process, &(siginfo_t){0}, WEXITED | WNOHANG);
    close(helper->process);
    helper->running = helper->busy = false;
}

static void forget_answers(Helper *helper) {
    tdestroy(helper->answers, free);
    helper->answers = NULL;
    helper->answer_bytes = 0;
}

static void release_helper(Helper *helper) {
    stop_helper(helper);
    forget_answers(helper);
    if (helper->used_ms)
        close(helper->root);
}

/* -1 once the process is gone, or its pid has passed to another user. */
static int open_root_of(SymbolOwner owner) {
    char path[32];
    snprintf(path, sizeof path, "/proc/%d", (int)owner.pid);
    int process = open(path, O_PATH | O_CLOEXEC);
    if (process < 0)
        return -1;
    struct stat status;
    bool owned = fstat(process, &status) == 0 && status.st_uid == owner.uid;
    int root = owned ? openat(process, "root", O_PATH | O_CLOEXEC) : -1;
    close(process);
    return root;
}

/* Takes over the descriptor. */
static Helper *helper_in_root(Symbols *symbols, SymbolOwner owner, int root) {
    struct statx status = {0}; /* from the kernel's cache: the owner may serve this file system */
    statx(root, "", AT_EMPTY_PATH | AT_STATX_DONT_SYNC, STATX_MNT_ID | STATX_INO, &status);
    uint64_t mount = status.stx_mnt_id;
    Helper *oldest = symbols->helpers;
    for (Helper *helper = oldest; helper < symbols->helpers + HELPERS; helper++) {
        if (helper->used_ms && helper->uid == owner.uid && helper->gid == owner.gid &&
            helper->root_mount == mount && helper->root_inode == status.stx_ino) {
            close(root);
            return helper;
        }
        if (helper->used_ms < oldest->used_ms)
            oldest = helper;
    }
    release_helper(oldest);
    *oldest = (Helper){.uid = owner.uid,
                       .gid = owner.gid,
                       .root = root,
                       .root_mount = mount,
                       .root_inode = status.stx_ino};
    return oldest;
}

static Helper *find_helper(Symbols *symbols, SymbolOwner owner) {
    int root = open_root_of(owner);
    if (root < 0) {
        /* A helper that met the process alive still holds its root. */
        for (Helper *helper = symbols->helpers; helper < symbols->helpers + HELPERS; helper++)
            if (helper->used_ms && helper->last_pid == owner.pid && helper->uid == owner.uid &&
                helper->gid == owner.gid)
                return helper;
        root = open("/", O_PATH | O_CLOEXEC);
    }
    return helper_in_root(symbols, owner, root);
}

static int compare_questions(const void *left, const void *right) {
    const Question *a = left, *b = right;
    if (a->address != b->address)
        return u64_compare(a->address, b->address);
    return memcmp(&a->module, &b->module, sizeof a->module);
}

static void remember(Helper *helper, const char *text, size_t length) {
    Answer *answer = checked(malloc(sizeof *answer + length + 1));
    *answer = (Answer){helper->asked, length};
    memcpy(answer->text, text, length);
    answer->text[length] = 0;
    checked(tsearch(answer, &helper->answers, compare_questions));
    helper->answer_bytes += sizeof *answer + length;
}

/* Waits for the answer that is due. Returns false if the caller's time ran out first. */
static bool receive(Helper *helper, int64_t deadline_ms) {
    for (;;) {
        char text[ANSWER_BYTES];
        ssize_t length = recv(helper->socket, text, sizeof text, MSG_DONTWAIT);
        if (length > 0) {
            remember(helper, text, (size_t)length);
            helper->busy = false;
            return true;
        }
        int64_t now = now_ms(), limit = helper->asked_ms + PATIENCE_MS;
        if (length == 0 || errno != EAGAIN || now >= limit) {
            helper->failed[helper->failures++] = helper->asked.module;
            stop_helper(helper);
            return true;
        }
        if (now >= deadline_ms)
            return false;
        poll(&(struct pollfd){.fd = helper->socket, .events = POLLIN}, 1,
             (int)((deadline_ms < limit ? deadline_ms : limit) - now));
    }
}

static bool has_failed(const Helper *helper, const Module *module) {
    for (size_t i = 0; i < helper->failures; i++)
        if (memcmp(&helper->failed[i], module, sizeof *module) == 0)
            return true;
    return false;
}

/* NULL if there is no answer; then *late is set if one may still come. */
static const Answer *ask(Helper *helper, const Question *question, int64_t deadline_ms,
                         bool *late) {
    for (;;) {
        Answer **known = tfind(question, &helper->answers, compare_questions);
        if (known)
            return *known;
        if (helper->failures == MOST_FAILURES || has_failed(helper, &question->module))
            return NULL;
        if (!helper->running)
            start_helper(helper);
        if (!helper->running)
            return NULL;
        if (!helper->busy) {
            /* If the helper has died, receive finds that out. */
            send(helper->socket, question, sizeof *question, MSG_DONTWAIT | MSG_NOSIGNAL);
            helper->asked = *question;
            helper->asked_ms = now_ms();
            helper->busy = true;
        }
        if (!receive(helper, deadline_ms)) {
            *late = true;
            return NULL;
        }
    }
}

static const Module *module_of(const Module *modules, size_t count, uint64_t address, size_t site) {
    for (size_t i = count < SHM_MODULES ? count : SHM_MODULES; i-- > 0;)
        if (modules[i].start < address && address <= modules[i].end &&
            modules[i].first_site <= site)
            return &modules[i];
    return NULL;
}

/* Leaves out where the file was loaded, so that processes share answers. */
static Question question_for(const Module *module, uint64_t address, pid_t pid) {
    Question question;
    memset(&question, 0, sizeof question);
    question.address = address - module->bias;
    question.pid = pid;
    question.module.build_id_bytes =
        module->build_id_bytes < SHM_BUILD_ID_BYTES ? module->build_id_bytes : SHM_BUILD_ID_BYTES;
    memcpy(question.module.build_id, module->build_id, question.module.build_id_bytes);
    memcpy(question.module.path, module->path, strnlen(module->path, SHM_PATH_BYTES - 1));
    return question;
}

static const char *next_field(const char **cursor, const char *end) {
    const char *field = *cursor < end ? *cursor : "";
    *cursor += *cursor < end ? strlen(field) + 1 : 0;
    return field;
}

static void push_frames(Stack *stack, Frame frame, const Answer *answer) {
    const char *cursor = answer ? answer->text : "", *end = cursor + (answer ? answer->length : 0);
    do {
        frame.function = next_field(&cursor, end);
        frame.file = next_field(&cursor, end);
        frame.line = (uint32_t)strtoul(next_field(&cursor, end), NULL, 10);
        frame.inlined = cursor < end && stack->depth + 1 < STACK_FRAMES;
        stack->frames[stack->depth++] = frame;
    } while (frame.inlined);
}

bool symbols_resolve(Symbols *symbols, SymbolOwner owner, const Module *modules,
                     size_t module_count, const Site *site, size_t index, int wait_ms,
                     Stack *stack) {
    int64_t deadline_ms = wait_ms < 0 ? INT64_MAX : now_ms() + wait_ms;
    Helper *helper = find_helper(symbols, owner);
    helper->used_ms = now_ms();
    helper->last_pid = owner.pid;
    if (helper->answer_bytes > CACHE_BYTES)
        forget_answers(helper);
    bool late = false;
    stack->depth = 0;
    for (size_t i = 0; i < site->depth && i < SHM_SITE_FRAMES && stack->depth < STACK_FRAMES; i++) {
        Frame frame = {.module = "", .address = site->frames[i]};
        const Answer *answer = NULL;
        const Module *module = module_of(modules, module_count, frame.address, index);
        if (module) {
            Question question = question_for(module, frame.address, owner.pid);
            frame.module = memcpy(symbols->paths[i], question.module.path, SHM_PATH_BYTES);
            frame.address = question.address;
            answer = ask(helper, &question, deadline_ms, &late);
        }
        push_frames(stack, frame, answer);
        /* Only libc's start-up lies beyond, and its debug information is slow to unpack. */
        if (strcmp(stack->frames[stack->depth - 1].function, "main") == 0)
            break;
    }
    return !late;
}

Symbols *symbols_open(void) {
    return checked(calloc(1, sizeof(Symbols)));
}

void symbols_close(Symbols *symbols) {
    for (size_t i = 0; symbols && i < HELPERS; i++)
        release_helper(&symbols->helpers[i]);
    free(symbols);
}
