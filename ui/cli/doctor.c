/* `isogc doctor`: what this host gives the collector and the agent, and how to get the rest. */
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/utsname.h>
#include <unistd.h>

#include "agent/common/options.h"
#include "agent/common/paths.h"
#include "agent/common/text.h"
#include "agent/common/units.h"
#include "agent/history.h"
#include "agent/kernel.h"
#include "ui/cli/commands.h"
#include "ui/cli/host.h"

static const Usage usage = {
    .name = "isogc doctor",
    .help = "Usage: isogc doctor [--json]\n"
            "Tries what isogc needs from this host, and says how to get what is missing.\n"
            "Run it as the user, and in the container, that will run the program.\n"
            "\n"
            "  --json  print an object with a status, a detail and advice for each check\n"
            "\n"
            "A status is ok, note (isogc works, with the limit described) or fail. The exit\n"
            "status is 1 if any check fails.\n"
            "\n"
            "Examples:\n"
            "  isogc doctor\n"
            "  isogc doctor --json | jq -r .route.value\n",
    .options = (const struct option[]){{"json", no_argument, NULL, 'j'}, STANDARD_OPTIONS},
};

typedef enum { OK, NOTE, FAIL } Status;

typedef struct {
    bool json, failed;
    size_t printed;
} Findings;

typedef struct {
    const char *name;
    Status status;
    const char *value;  /* one word, for scripts */
    const char *advice; /* may be NULL */
} Finding;

static __attribute__((format(printf, 3, 4))) void tell(Findings *findings, Finding finding,
                                                       const char *format, ...) {
    static const char *const statuses[] = {[OK] = "ok", [NOTE] = "note", [FAIL] = "fail"};
    char detail[PATH_MAX];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(detail, sizeof detail, format, arguments);
    va_end(arguments);
    findings->failed |= finding.status == FAIL;
    const char *advice = finding.status != OK && finding.advice ? finding.advice : "";
    if (!findings->json) {
        printf("%-4s  %-13s  %s\n", statuses[finding.status], finding.name, text_make_safe(detail));
        if (*advice)
            printf("%21s%s\n", "", advice);
        return;
    }
    printf("%s\n\"%s\": {\"status\": \"%s\", \"value\": \"%s\", \"detail\": ",
           findings->printed++ ? "," : "{", finding.name, statuses[finding.status], finding.value);
    text_write_json(stdout, detail);
    fputs(", \"advice\": ", stdout);
    text_write_json(stdout, advice);
    putchar('}');
}

static void check_library(Findings *findings) {
    char path[PATH_MAX];
    bool found = library_path("libisogc.so", path);
    tell(findings,
         (Finding){"library", found ? OK : FAIL, found ? "yes" : "no", "Build it with 'make'."},
         "%s%s", path, found ? "" : " is missing");
}

#define ALLOW_USERFAULTFD                                                                          \
    "Allow userfaultfd in the seccomp profile, or in systemd's SystemCallFilter."

static const struct {
    const char *detail, *advice;
} tracking_texts[] = {
    [TRACKING_WORKS] = {"the kernel reports dirty pages (userfaultfd and PAGEMAP_SCAN)", NULL},
    [TRACKING_OLD_KERNEL] = {"this kernel has no dirty-page tracking that can be trusted",
                             "Run Linux 6.12.11 or later."},
    [TRACKING_DENIED] = {"userfaultfd is denied", ALLOW_USERFAULTFD},
    [TRACKING_NOT_BUILT] = {"the kernel has no userfaultfd", "Build it with CONFIG_USERFAULTFD."},
    [TRACKING_NO_FEATURES] = {"userfaultfd has no asynchronous write protection",
                              "Build the kernel with CONFIG_PTE_MARKER_UFFD_WP."},
    [TRACKING_NO_PAGEMAP] = {"/proc/self/pagemap cannot be opened",
                             "Mount /proc, on a kernel with CONFIG_PROC_PAGE_MONITOR."},
    [TRACKING_NO_SCAN] = {"PAGEMAP_SCAN did not report a write",
                          "Allow ioctl on /proc/self/pagemap in the sandbox."},
    [TRACKING_KILLED] = {"a seccomp filter kills programs that call userfaultfd",
                         ALLOW_USERFAULTFD},
};

static void check_route(Findings *findings) {
    struct utsname system;
    uname(&system);
    Tracking tracking = host_try_tracking();
    bool tracks = tracking == TRACKING_WORKS;
    tell(findings,
         (Finding){"tracking",
                   tracks                        ? OK
                   : tracking == TRACKING_KILLED ? FAIL
                                                 : NOTE,
                   tracks ? "yes" : "no", tracking_texts[tracking].advice},
         "Linux %s: %s", system.release, tracking_texts[tracking].detail);

    int problem = host_try_snapshot();
    tell(findings,
         (Finding){"snapshot", problem ? NOTE : OK, problem ? "no" : "yes",
                   "Allow clone, and raise the limit on processes (ulimit -u, pids.max)."},
         "a hidden child %s be made%s%s", problem ? "cannot" : "can",
         problem ? ": " : ", for use where tracking fails", problem ? strerror(problem) : "");
    if (tracks)
        tell(findings, (Finding){"route", OK, "tracking", NULL},
             "tracking: marking runs beside the program, and pauses are bounded");
    else if (!problem)
        tell(findings, (Finding){"route", NOTE, "snapshot", NULL},
             "snapshot: a hidden child marks a copy-on-write snapshot; a pause lasts one fork");
    else
        tell(findings, (Finding){"route", NOTE, "stop", NULL},
             "stop: the program is stopped for each whole marking");
}

static void check_ebpf(Findings *findings) {
    Error error;
    Kernel *kernel = kernel_open(false, &error);
    if (kernel) {
        kernel_close(kernel);
        tell(findings, (Finding){"ebpf", OK, "yes", NULL},
             "eBPF loads, so isogc-agent can record why a pause was long");
    } else {
        tell(findings,
             (Finding){"ebpf", NOTE, "no",
                       "Only pause causes and --source bpf need it: run isogc-agent as root."},
             "no eBPF: %s", error.text);
    }
}

static void check_limit(Findings *findings, const char *name, uint64_t bytes, const char *advice) {
    char value[24] = "none";
    if (bytes != UINT64_MAX)
        snprintf(value, sizeof value, "%llu", (unsigned long long)bytes);
    tell(findings, (Finding){name, bytes == UINT64_MAX ? OK : NOTE, value, advice}, "%s%s",
         bytes == UINT64_MAX ? "no limit" : "limited to ",
         bytes == UINT64_MAX ? "" : format_bytes(bytes).text);
}

static void check_memory(Findings *findings) {
    struct rlimit space;
    getrlimit(RLIMIT_AS, &space);
    check_limit(findings, "address_space", space.rlim_cur,
                "Past RLIMIT_AS, allocation fails after a collection; 'ulimit -v' raises it.");
    check_limit(findings, "cgroup_memory", host_cgroup_limit(),
                "The collector runs more often to stay below it; memory.max raises it.");

    char text[128];
    read_small_file(text, sizeof text, "/proc/sys/vm/overcommit_memory");
    const char *policy = *text == '2' ? "strict" : *text == '1' ? "always" : "heuristic";
    tell(findings,
         (Finding){"overcommit", *text == '2' ? NOTE : OK, policy,
                   "A snapshot then needs room for a second heap: sysctl vm.overcommit_memory=0."},
         "%s", policy);

    read_small_file(text, sizeof text, "/sys/kernel/mm/transparent_hugepage/enabled");
    const char *huge = strstr(text, "[always]")    ? "always"
                       : strstr(text, "[madvise]") ? "madvise"
                                                   : "never";
    tell(findings,
         (Finding){"huge_pages", strcmp(huge, "always") == 0 ? NOTE : OK, huge,
                   "Filling one can stall a thread for milliseconds: write madvise to "
                   "/sys/kernel/mm/transparent_hugepage/enabled."},
         "transparent huge pages: %s", huge);
}

static void check_history(Findings *findings) {
    char path[PATH_MAX];
    Error error;
    sqlite3 *db = NULL;
    bool usable = history_default_path(path, &error) &&
                  (access(path, F_OK) != 0 || (db = history_open(path, HISTORY_READ, &error)));
    tell(findings,
         (Finding){"history", usable ? OK : NOTE, db ? "yes" : "no", "Name another with --db."},
         "%s%s", usable ? path : error.text, usable && !db ? " (nothing recorded yet)" : "");
    sqlite3_close(db);
}

int doctor_command(int argc, char **argv) {
    Findings findings = {0};
    while (options_next(&usage, argc, argv) != -1)
        findings.json = true;
    options_end(&usage, argc, argv);
    check_library(&findings);
    check_route(&findings);
    check_ebpf(&findings);
    check_memory(&findings);
    check_history(&findings);
    if (findings.json)
        puts("\n}");
    return findings.failed ? EXIT_FAILURE : EXIT_SUCCESS;
}
