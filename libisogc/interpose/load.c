/* What happens when the library is loaded, and hooking it into fork. */
#include <dlfcn.h>
#include <errno.h>
#include <sys/single_threaded.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/collect/lifecycle.h"
#include "libisogc/interpose/pins.h"
#include "libisogc/interpose/real.h"
#include "libisogc/os/unwind.h"

extern HIDDEN Real __start_isogc_reals[], __stop_isogc_reals[];

void _IO_list_lock(void);
void _IO_list_unlock(void);
void _IO_list_resetlock(void);

/* Before glibc 2.36, RTLD_NEXT finds a function's oldest version. For these, that one goes with
 * another layout of the program's data. */
static void *find_next(const char *name) {
    static const char *const versions[][2] = {
        {"pthread_cond_wait", "GLIBC_2.3.2"}, {"pthread_cond_timedwait", "GLIBC_2.3.2"},
        {"timer_create", "GLIBC_2.3.3"},      {"timer_delete", "GLIBC_2.3.3"},
        {"lio_listio", "GLIBC_2.4"},          {"lio_listio64", "GLIBC_2.4"}};
    for (size_t i = 0; i < COUNT_OF(versions); i++)
        if (strcmp(name, versions[i][0]) == 0)
            return dlvsym(RTLD_NEXT, name, versions[i][1]);
    return dlsym(RTLD_NEXT, name);
}

static AnyFunction *look_up(Real *real) {
    int saved_errno = errno;
    void *found = find_next(real->name);
    /* If libc was loaded before us, it is not next; and nobody but we will call our wrappers. */
    if (!found) {
        void *libc = dlopen("libc.so.6", RTLD_LAZY | RTLD_NOLOAD);
        found = dlsym(libc, real->name);
        dlerror();
    }
    errno = saved_errno;
    poke(real->function, (AnyFunction *)found);
    return (AnyFunction *)found;
}

AnyFunction *real_resolve(Real *real) {
    AnyFunction *function = look_up(real);
    if (!function)
        die("the C library has no %s", real->name);
    return function;
}

/* fork takes the list of streams after its handlers, and a thread may allocate while holding that
 * list. So it is taken first here; the lock is recursive. */
static void before_fork(void) {
    _IO_list_lock();
    pins_before_fork();
    lifecycle_before_fork();
}

static void in_parent(void) {
    lifecycle_in_parent();
    pins_after_fork();
    _IO_list_unlock();
}

static void in_child(void) {
    lifecycle_in_child();
    pins_after_fork();
    _IO_list_resetlock();
}

DEFINE_REAL(__register_atfork);

/* Ours must be the first, so that they run closest to the fork: the others may allocate. */
static void hook_fork(void) {
    static _Atomic bool hooked;
    if (!atomic_exchange(&hooked, true))
        real_function (&real___register_atfork)((long)before_fork, (long)in_parent, (long)in_child,
                                                0, 0, 0);
}

EXPORT int __register_atfork(long prepare, long parent, long child, long library) {
    hook_fork();
    return (int)real_function(&real___register_atfork)(prepare, parent, child, library, 0, 0);
}

WRAPPER(dlclose) {
    long result = CALL_REAL(dlclose);
    unwind_forget();
    return result;
}

__attribute__((constructor(101))) static void on_load(void) {
    current_thread();
    for (Real *real = __start_isogc_reals; real < __stop_isogc_reals; real++)
        if (!peek(real->function))
            look_up(real);
    hook_fork();
}
