/* Pointers in thread-local storage, in libraries and in the C library's own keeping. */
#include <dlfcn.h>
#include <sys/sendfile.h>

#include "tests/programs/harness.h"

static __thread void *volatile own[TREASURES];
static sem_t ready, done;

static void **slots_of(void *library, const char *function) {
    CHECK(library);
    return ((void **(*)(void))dlsym(library, function))();
}

/* The plugin lies beside this program. */
static const char *plugin_path(void) {
    static char path[4096];
    ssize_t length = readlink("/proc/self/exe", path, sizeof path - 32);
    CHECK(length > 0);
    path[length] = '\0';
    memcpy(strrchr(path, '/'), "/plugin.so", sizeof "/plugin.so");
    return path;
}

static void *fill_then_wait(void *fill) {
    ((void (*)(void))fill)();
    sem_post(&ready);
    wait_for(&done);
    return NULL;
}

static void prove_in_both_threads(void (*fill)(void)) {
    fill();
    pthread_t worker = spawn(fill_then_wait, (void *)fill);
    wait_for(&ready);
    prove();
    sem_post(&done);
    join(worker);
}

static void fill_own(void) {
    bury(own);
}

CASE(thread_local) {
    prove_in_both_threads(fill_own);
}

static void fill_plugin(void) {
    bury(slots_of(dlopen(plugin_path(), RTLD_NOW), "plugin_thread_data"));
}

CASE(thread_local_of_a_library) {
    prove_in_both_threads(fill_plugin);
}

/* glibc keeps the first 32 in the thread's descriptor, and the others in memory from calloc. */
static void fill_keys(void) {
    for (int i = 0; i < 2 * TREASURES; i++, leak(MIB / 2)) {
        pthread_key_t key;
        CHECK(pthread_key_create(&key, (void (*)(void *))check_treasure) == 0);
        CHECK(pthread_setspecific(key, treasure()) == 0);
    }
}

CASE(thread_keys) {
    prove_in_both_threads(fill_keys);
}

static void *return_treasure(void *by_exit) {
    if (by_exit)
        pthread_exit(treasure());
    return treasure();
}

CASE(thread_results) {
    pthread_t threads[TREASURES];
    FOR_EACH_TREASURE(i) {
        threads[i] = spawn(return_treasure, (void *)(i % 2));
    }
    prove();
    for (size_t i = 0; i < TREASURES; i++)
        check_treasure(join(threads[i]));
}

CASE(loaded_and_unloaded_all_the_time) {
    start_leaking();
    for (int i = 0; i < 500; i++) {
        void *library = dlopen(plugin_path(), RTLD_NOW);
        *slots_of(library, "plugin_thread_data") = treasure();
        leak(MIB / 8);
        check_treasure(*slots_of(library, "plugin_thread_data"));
        CHECK(take_lost_treasures() == 0 && dlclose(library) == 0);
    }
    stop_leaking();
    bury(own);
    prove();
}

CASE(thousands_of_libraries) {
    int original = open(plugin_path(), O_RDONLY);
    for (int i = 0; i < 2000; i++) {
        char name[32];
        snprintf(name, sizeof name, "./%d.so", i);
        int copy = open(name, O_WRONLY | O_CREAT, 0700);
        CHECK(sendfile(copy, original, &(off_t){0}, MIB) > 0 && close(copy) == 0);
        void *library = dlopen(name, RTLD_NOW);
        *slots_of(library, i % 2 ? "plugin_data" : "plugin_thread_data") = treasure();
        unlink(name);
    }
    prove();
}

static void check_at_exit(int status, void *pointer) {
    (void)status;
    check_treasure(pointer);
}

CASE(exit_handlers) {
    FOR_EACH_TREASURE(i) {
        CHECK(on_exit(check_at_exit, treasure()) == 0 && on_exit(check_at_exit, treasure()) == 0);
    }
    prove();
}

/* glibc walks its list of streams at exit, though the program has lost them. */
CASE(streams_and_environment) {
    FOR_EACH_TREASURE(i) {
        char *setting;
        CHECK(asprintf(&setting, "SETTING%zu=%0900zu", i, i) > 0 && putenv(setting) == 0);
        CHECK(fopencookie(treasure(), "w", (cookie_io_functions_t){0}));
    }
    prove();
    CHECK(strlen(getenv("SETTING7")) == 900 && strtol(getenv("SETTING7"), NULL, 10) == 7);
}
