/* Symbol resolution, on builds of fixture.cc that lie beside this program. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <dlfcn.h>
#include <elfutils/libdwelf.h>
#include <fcntl.h>
#include <libgen.h>
#include <link.h>
#include <netinet/in.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <unistd.h>
#include <wait.h>

#include "agent/symbols.h"

enum { NOBODY = 65534 };

static char fixtures[256], scratch[32];
static Symbols *symbols;
static SymbolOwner owner;
static Module module;
static Site site;
static Stack stack;
static int lines[2];

static void shell(const char *format, ...) {
    char command[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    assert_int_equal(system(command), 0);
}

/* Makes the site and the module that the library would have written. */
static void sample(const char *build, const char *entry) {
    module = (Module){0};
    snprintf(module.path, sizeof module.path, "%s/%s.so", fixtures, build);
    void *library = dlopen(module.path, RTLD_NOW);
    assert_non_null(library);
    struct link_map *map;
    dlinfo(library, RTLD_DI_LINKMAP, &map);
    module.start = module.bias = map->l_addr;
    module.end = module.start + (1 << 20);
    int fd = open(module.path, O_RDONLY);
    elf_version(EV_CURRENT);
    Elf *elf = elf_begin(fd, ELF_C_READ, NULL);
    const void *id;
    module.build_id_bytes = dwelf_elf_gnu_build_id(elf, &id);
    memcpy(module.build_id, id, module.build_id_bytes);
    elf_end(elf);
    close(fd);
    site.depth = 1;
    site.frames[0] = ((uintptr_t(*)(int *))dlsym(library, entry))(lines);
}

static void move_to_scratch(void) {
    shell("cp %s %s/lib.so", module.path, scratch);
    snprintf(module.path, sizeof module.path, "%s/lib.so", scratch);
}

static void resolve(void) {
    assert_true(
        symbols_resolve(symbols, owner, &module, 1, &site, 0, SYMBOLS_WAIT_FOREVER, &stack));
}

static void expect_inlined_call(void) {
    resolve();
    assert_int_equal(stack.depth, 2);
    assert_string_equal(stack.frames[0].function, "shop::Cart::add(int*)");
    assert_string_equal(stack.frames[1].function, "through_inline");
    for (int i = 0; i < 2; i++) {
        assert_int_equal(stack.frames[i].inlined, i == 0);
        assert_int_equal(stack.frames[i].line, lines[i]);
        assert_int_equal(stack.frames[i].file[0], '/');
        assert_non_null(strstr(stack.frames[i].file, "/fixture.cc"));
    }
}

static void expect_unnamed(void) {
    resolve();
    assert_int_equal(stack.depth, 1);
    assert_string_equal(stack.frames[0].function, "");
    assert_string_equal(stack.frames[0].file, "");
    assert_string_equal(stack.frames[0].module, module.path);
    assert_int_equal(stack.frames[0].address, site.frames[0] - module.bias);
}

static pid_t helper_pid(void) {
    char text[32] = "";
    int fd = open("/proc/thread-self/children", O_RDONLY);
    assert_true(read(fd, text, sizeof text - 1) > 0);
    close(fd);
    return (pid_t)strtol(text, NULL, 10);
}

static void needs_root(void) {
    if (getuid() != 0) {
        print_message("skipped: only root can act for another user\n");
        skip();
    }
}

static void names_inlined_calls_in_every_kind_of_build(void **state) {
    const char *builds[] = {"pic", "dwarf4", "split", "noindex"};
    for (size_t i = 0; i < sizeof builds / sizeof *builds; i++) {
        sample(builds[i], "through_inline");
        expect_inlined_call();
    }
}

static void names_lambdas(void **state) {
    sample("pic", "through_lambda");
    resolve();
    assert_non_null(strstr(stack.frames[0].function, "through_lambda::{lambda(int*)#1}"));
    assert_int_equal(stack.frames[0].line, lines[0]);
}

static void a_stripped_file_gives_exported_names_and_no_wrong_ones(void **state) {
    sample("pic", "through_lambda");
    move_to_scratch();
    shell("strip %s", module.path);
    expect_unnamed();
    sample("pic", "through_inline");
    snprintf(module.path, sizeof module.path, "%s/lib.so", scratch);
    resolve();
    assert_string_equal(stack.frames[0].function, "through_inline");
    assert_int_equal(stack.frames[0].line, 0);
}

static void follows_a_debug_link(void **state) {
    sample("pic", "through_inline");
    move_to_scratch();
    shell("cd %s && objcopy --only-keep-debug lib.so lib.debug && "
          "objcopy --strip-all --add-gnu-debuglink=lib.debug lib.so",
          scratch);
    expect_inlined_call();
}

static void another_build_is_not_believed(void **state) {
    sample("pic", "through_inline");
    snprintf(module.path, sizeof module.path, "%s/dwarf4.so", fixtures);
    expect_unnamed();
    module.build_id_bytes = 0;
    expect_unnamed();
}

static void only_regular_elf_files_are_read(void **state) {
    sample("pic", "through_inline");
    shell("cd %s && mkfifo fifo && echo text >text && head -c 900 %s >cut && ln -s loop loop",
          scratch, module.path);
    const char *names[] = {"fifo", "text", "cut", "loop", "missing", "."};
    for (size_t i = 0; i < sizeof names / sizeof *names; i++) {
        snprintf(module.path, sizeof module.path, "%s/%s", scratch, names[i]);
        expect_unnamed();
    }
}

static void tables_of_garbage_are_harmless(void **state) {
    memset(&module, 0xff, sizeof module);
    memset(&site, 0xff, sizeof site);
    module.start = module.first_site = 0;
    resolve();
    assert_int_equal(stack.depth, SHM_SITE_FRAMES);
    assert_int_equal(strlen(stack.frames[0].module), SHM_PATH_BYTES - 1);
}

static void a_site_belongs_to_the_module_loaded_at_its_time(void **state) {
    sample("pic", "through_inline");
    Module modules[2] = {module, module};
    modules[1].first_site = 5;
    snprintf(modules[1].path, sizeof module.path, "/later.so");
    symbols_resolve(symbols, owner, modules, 2, &site, 4, SYMBOLS_WAIT_FOREVER, &stack);
    assert_string_equal(stack.frames[0].module, module.path);
    symbols_resolve(symbols, owner, modules, 2, &site, 5, SYMBOLS_WAIT_FOREVER, &stack);
    assert_string_equal(stack.frames[0].module, "/later.so");
}

static void a_stuck_helper_does_not_hold_the_caller(void **state) {
    sample("pic", "through_lambda");
    resolve();
    kill(helper_pid(), SIGSTOP);
    waitpid(helper_pid(), NULL, WUNTRACED);
    sample("pic", "through_inline");
    assert_false(symbols_resolve(symbols, owner, &module, 1, &site, 0, 10, &stack));
    assert_string_equal(stack.frames[0].module, module.path);
    kill(helper_pid(), SIGCONT);
    expect_inlined_call();
}

static void a_crash_costs_only_one_file(void **state) {
    sample("pic", "through_lambda");
    resolve();
    kill(helper_pid(), SIGKILL);
    sample("pic", "through_inline");
    expect_unnamed();
    sample("dwarf4", "through_inline");
    expect_inlined_call();
}

static void no_debuginfod_server_is_asked(void **state) {
    int listener = socket(AF_INET, SOCK_STREAM | SOCK_NONBLOCK, 0);
    struct sockaddr_in address = {.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
    socklen_t length = sizeof address;
    assert_int_equal(bind(listener, (struct sockaddr *)&address, length), 0);
    listen(listener, 1);
    getsockname(listener, (struct sockaddr *)&address, &length);
    char url[64];
    snprintf(url, sizeof url, "http://127.0.0.1:%d", ntohs(address.sin_port));
    setenv("DEBUGINFOD_URLS", url, 1);
    sample("pic", "through_lambda");
    move_to_scratch();
    shell("strip %s", module.path);
    expect_unnamed();
    unsetenv("DEBUGINFOD_URLS");
    assert_int_equal(accept(listener, NULL, NULL), -1);
    close(listener);
}

static void root_shows_an_owner_only_what_the_owner_can_read(void **state) {
    needs_root();
    sample("pic", "through_inline");
    move_to_scratch();
    chmod(scratch, 0755);
    chmod(module.path, 0640);
    expect_inlined_call(); /* now the answer is in root's cache too */
    owner.uid = owner.gid = NOBODY;
    expect_unnamed();
    chmod(module.path, 0644);
    owner.uid--;
    expect_inlined_call();
}

static void paths_start_at_the_root_of_the_process(void **state) {
    needs_root();
    sample("pic", "through_inline");
    move_to_scratch();
    int ready[2];
    assert_int_equal(pipe(ready), 0);
    owner.pid = fork();
    if (owner.pid == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        if (chroot(scratch) == 0 && write(ready[1], "", 1) == 1)
            pause();
        _exit(1);
    }
    close(ready[1]);
    assert_int_equal(read(ready[0], &(char){0}, 1), 1);
    expect_unnamed();
    snprintf(module.path, sizeof module.path, "/../../lib.so");
    expect_inlined_call();
    kill(owner.pid, SIGKILL);
    waitpid(owner.pid, NULL, 0);
    snprintf(module.path, sizeof module.path, "/lib.so");
    expect_inlined_call();
}

static void the_culprit_is_outside_the_runtime(void **state) {
    Frame frames[] = {{"_M_create", "", "/lib/libstdc++.so.6"},
                      {"push_back", "/usr/include/c++/12/vector", "/bin/shop", .line = 1},
                      {"xmalloc", "", "/lib/libutil.so"},
                      {"cart_malloc", "/src/cart.cc", "/bin/shop", .line = 1}};
    assert_int_equal(frames_culprit(frames, 4), 3);
    assert_int_equal(frames_culprit(frames, 3), 0);
}

static int set_up(void **state) {
    snprintf(scratch, sizeof scratch, "/tmp/isogc-symbols-XXXXXX");
    symbols = symbols_open();
    owner = (SymbolOwner){getpid(), getuid(), getgid()};
    return !mkdtemp(scratch);
}

static int tear_down(void **state) {
    symbols_close(symbols);
    shell("rm -r %s", scratch);
    wait(NULL); /* returns at once, unless a helper is still dying */
    return 0;
}

#define TEST(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

int main(void) {
    if (readlink("/proc/self/exe", fixtures, sizeof fixtures - 1) < 0)
        return 1;
    dirname(fixtures);
    const struct CMUnitTest tests[] = {
        TEST(names_inlined_calls_in_every_kind_of_build),
        TEST(names_lambdas),
        TEST(a_stripped_file_gives_exported_names_and_no_wrong_ones),
        TEST(follows_a_debug_link),
        TEST(another_build_is_not_believed),
        TEST(only_regular_elf_files_are_read),
        TEST(tables_of_garbage_are_harmless),
        TEST(a_site_belongs_to_the_module_loaded_at_its_time),
        TEST(a_stuck_helper_does_not_hold_the_caller),
        TEST(a_crash_costs_only_one_file),
        TEST(no_debuginfod_server_is_asked),
        TEST(root_shows_an_owner_only_what_the_owner_can_read),
        TEST(paths_start_at_the_root_of_the_process),
        TEST(the_culprit_is_outside_the_runtime),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
