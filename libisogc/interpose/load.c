/* What happens when the library is loaded: finding the functions that ours stand in front of. */
#include <dlfcn.h>
#include <errno.h>
#include <gnu/libc-version.h>

#include "libisogc/collect/allocate.h"
#include "libisogc/interpose/forks.h"
#include "libisogc/interpose/real.h"
#include "libisogc/os/modules.h"
#include "libisogc/os/unwind.h"

extern HIDDEN Real __start_isogc_reals[], __stop_isogc_reals[];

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

static bool is_in_libc(const void *function) {
    LoadedFile libc;
    return module_at((Address)gnu_get_libc_version(), &libc) &&
           range_holds(libc.range, (Address)function);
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
    poke(real->is_foreign, !is_in_libc(found));
    poke(real->function, (AnyFunction *)found);
    return (AnyFunction *)found;
}

AnyFunction *real_resolve(Real *real) {
    AnyFunction *function = look_up(real);
    if (!function)
        die("the C library has no %s", real->name);
    return function;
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
    forks_hook();
}
