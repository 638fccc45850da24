/* Looks an address up in an ELF file and its debug information. Runs only in the helper. */
#include "agent/symbols_helper.h"

#include <dwarf.h>
#include <elfutils/libdwelf.h>
#include <elfutils/libdwfl.h>
#include <fcntl.h>
#include <limits.h>
#include <linux/openat2.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

/* The C++ ABI's demangler, whose own header is for C++ only. */
char *__cxa_demangle(const char *name, char *buffer, size_t *length, int *status);

enum { OPEN_FILES = 32, MOST_INLINED = ANSWER_BYTES / (2 * NAME_BYTES + 16), MOST_SCOPES = 256 };

typedef struct {
    Module module;
    Dwfl *session;
    Dwfl_Module *elf; /* NULL while no file with the right build id has been found */
} File;

static bool has_build_id(int fd, const Module *module) {
    Elf *elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
    const void *id = NULL;
    ssize_t bytes = elf_kind(elf) == ELF_K_ELF ? dwelf_elf_gnu_build_id(elf, &id) : -1;
    if (bytes > SHM_BUILD_ID_BYTES)
        bytes = SHM_BUILD_ID_BYTES;
    bool same = bytes == module->build_id_bytes &&
                (bytes == 0 || memcmp(id, module->build_id, (size_t)bytes) == 0);
    elf_end(elf);
    return same;
}

/* Takes over the descriptor. */
static int keep_if_matching(int fd, const Module *module) {
    struct stat status;
    if (fd < 0 || (fstat(fd, &status) == 0 && S_ISREG(status.st_mode) && has_build_id(fd, module)))
        return fd;
    close(fd);
    return -1;
}

static int open_in_root(const char *path, uint64_t flags) {
    struct open_how how = {.flags = flags, .resolve = RESOLVE_IN_ROOT};
    return (int)syscall(SYS_openat2, AT_FDCWD, path, &how, sizeof how);
}

/* Looks before it opens, because opening a FIFO waits and opening a device may act. */
static int open_matching(const char *path, const Module *module) {
    int handle = open_in_root(path, O_PATH);
    if (handle < 0)
        return -1;
    struct stat status;
    bool regular = fstat(handle, &status) == 0 && S_ISREG(status.st_mode);
    close(handle);
    return regular ? keep_if_matching(open_in_root(path, O_NONBLOCK | O_NOCTTY), module) : -1;
}

static int open_by_build_id(const Module *module) {
    if (module->build_id_bytes < 2)
        return -1;
    char hex[2 * SHM_BUILD_ID_BYTES + 1], path[PATH_MAX];
    for (size_t i = 0; i < module->build_id_bytes; i++)
        snprintf(hex + 2 * i, 3, "%02x", module->build_id[i]);
    snprintf(path, sizeof path, "/usr/lib/debug/.build-id/%.2s/%s.debug", hex, hex + 2);
    return open_matching(path, module);
}

/* Looks where gdb does, and unlike libdw's own search never asks a debuginfod server. */
static int find_debug_file(Dwfl_Module *elf, void **user, const char *name, Dwarf_Addr base,
                           const char *file_name, const char *link, GElf_Word crc, char **found) {
    (void)name, (void)base, (void)file_name, (void)crc, (void)found;
    Dwarf_Addr bias;
    dwfl_module_info(elf, NULL, NULL, NULL, &bias, NULL, NULL, NULL);
    if (bias != (Dwarf_Addr)-1)
        return -1; /* the question is about a dwz file, which libdw then finds by itself */
    const Module *module = *user;
    int fd = open_by_build_id(module);
    const char *slash = strrchr(module->path, '/');
    static const char *const PLACES[][2] = {{"", "/"}, {"", "/.debug/"}, {"/usr/lib/debug", "/"}};
    for (size_t i = 0; fd < 0 && link && slash && i < sizeof PLACES / sizeof *PLACES; i++) {
        char path[PATH_MAX];
        snprintf(path, sizeof path, "%s%.*s%s%s", PLACES[i][0], (int)(slash - module->path),
                 module->path, PLACES[i][1], link);
        fd = open_matching(path, module);
    }
    return fd;
}

static void load(File *file, pid_t pid) {
    static const Dwfl_Callbacks CALLBACKS = {.find_debuginfo = find_debug_file};
    elf_version(EV_CURRENT);
    int fd = open_matching(file->module.path, &file->module);
    if (fd < 0 && file->module.build_id_bytes > 0) {
        /* A program that was rebuilt or upgraded while it runs can still be read here. */
        char path[32];
        snprintf(path, sizeof path, "/proc/%d/exe", (int)pid);
        fd = keep_if_matching(open(path, O_RDONLY | O_NONBLOCK), &file->module);
    }
    if (fd < 0)
        fd = open_by_build_id(&file->module);
    if (fd < 0)
        return;
    dwfl_end(file->session);
    file->session = dwfl_begin(&CALLBACKS);
    file->elf = dwfl_report_elf(file->session, "", file->module.path, fd, 0, true);
    if (!file->elf) {
        close(fd);
        return;
    }
    dwfl_report_end(file->session, NULL, NULL);
    void **user;
    dwfl_module_info(file->elf, &user, NULL, NULL, NULL, NULL, NULL, NULL);
    *user = &file->module;
}

static Dwfl_Module *find_file(const Question *question) {
    static File files[OPEN_FILES];
    static size_t oldest;
    File *file = files;
    while (file < files + OPEN_FILES &&
           memcmp(&file->module, &question->module, sizeof(Module)) != 0)
        file++;
    if (file == files + OPEN_FILES) {
        file = &files[oldest++ % OPEN_FILES];
        dwfl_end(file->session);
        *file = (File){.module = question->module};
    }
    if (!file->elf)
        load(file, question->pid);
    return file->elf;
}

/* clang writes no address index, so a miss in it is followed by a look at every unit. */
static bool find_unit(Dwarf *dwarf, Dwarf_Addr pc, Dwarf_Die *unit) {
    if (dwarf_addrdie(dwarf, pc, unit))
        return true;
    for (Dwarf_CU *cu = NULL; dwarf_get_units(dwarf, cu, &cu, NULL, NULL, unit, NULL) == 0;)
        if (dwarf_haspc(unit, pc) == 1)
            return true;
    return false;
}

typedef struct {
    Dwarf_Die functions[MOST_SCOPES]; /* the real function, then what was inlined into it */
    size_t count;
} Scopes;

/* Unlike dwarf_getscopes, this also enters scopes that do not hold the address, where the code of
 * lambdas and local classes is described. */
static bool find_scopes(Dwarf_Die *parent, Dwarf_Addr pc, Scopes *scopes, unsigned depth) {
    Dwarf_Die die;
    if (depth == MOST_SCOPES || dwarf_child(parent, &die) != 0)
        return false;
    do {
        int tag = dwarf_tag(&die);
        bool function = tag == DW_TAG_subprogram || tag == DW_TAG_inlined_subroutine;
        if (function && dwarf_haspc(&die, pc) == 1) {
            scopes->functions[scopes->count++] = die;
            find_scopes(&die, pc, scopes, depth + 1);
            return true;
        }
        if (tag != DW_TAG_inlined_subroutine && find_scopes(&die, pc, scopes, depth + 1))
            return true;
    } while (dwarf_siblingof(&die, &die) == 0);
    return false;
}

static const char *string_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    return dwarf_formstring(dwarf_attr_integrate(die, name, &attribute));
}

static Dwarf_Word number_of(Dwarf_Die *die, unsigned name) {
    Dwarf_Attribute attribute;
    Dwarf_Word number;
    return dwarf_formudata(dwarf_attr(die, name, &attribute), &number) == 0 ? number : 0;
}

static bool is_mangled(const char *name) {
    return name && strncmp(name, "_Z", 2) == 0;
}

/* A mangled name has the class and the parameters. In C the plain name is the better one, as
 * glibc's linkage names are internal aliases. */
static const char *name_of(Dwarf_Die *function, const char *symbol) {
    const char *linkage = string_of(function, DW_AT_linkage_name);
    const char *plain = string_of(function, DW_AT_name);
    return is_mangled(linkage) ? linkage : is_mangled(symbol) || !plain ? symbol : plain;
}

typedef struct {
    const char *directory, *file;
    unsigned line;
} Place;

static size_t put_frame(char *out, const char *name, Place place) {
    char symbol[4 * NAME_BYTES], path[NAME_BYTES];
    snprintf(symbol, sizeof symbol, "%s", name ? name : "");
    symbol[strcspn(symbol, "@")] = 0; /* a symbol's version */
    int status;
    char *demangled = is_mangled(symbol) ? __cxa_demangle(symbol, NULL, NULL, &status) : NULL;
    bool relative =
        place.file && place.file[0] != '/' && place.directory && *place.directory == '/';
    snprintf(path, sizeof path, "%s%s%s", relative ? place.directory : "", relative ? "/" : "",
             place.file ? place.file : "");
    int length = sprintf(out, "%.*s%c%s%c%u", NAME_BYTES, demangled ? demangled : symbol, 0, path,
                         0, place.line);
    free(demangled);
    return (size_t)length + 1;
}

size_t symbols_answer(const Question *question, char answer[ANSWER_BYTES]) {
    Place place = {0};
    Dwfl_Module *elf = find_file(question);
    if (!elf)
        return put_frame(answer, NULL, place);
    /* The call is the instruction before the return address, which may be on another line. */
    Dwarf_Addr pc = question->address - 1, bias;
    GElf_Off offset;
    GElf_Sym entry;
    const char *symbol = dwfl_module_addrinfo(elf, pc, &offset, &entry, NULL, NULL, NULL);
    if (symbol && offset >= entry.st_size)
        symbol = NULL; /* only the nearest label, in a stripped file */
    Dwarf *dwarf = dwfl_module_getdwarf(elf, &bias);
    Dwarf_Die unit, split = {0};
    if (!dwarf || !find_unit(dwarf, pc - bias, &unit))
        return put_frame(answer, symbol, place);
    pc -= bias;

    Dwarf_Line *row = dwarf_getsrc_die(&unit, pc);
    int line = 0;
    dwarf_lineno(row, &line);
    place =
        (Place){string_of(&unit, DW_AT_comp_dir), dwarf_linesrc(row, NULL, NULL), (unsigned)line};

    uint8_t kind = 0;
    dwarf_cu_info(unit.cu, NULL, &kind, NULL, &split, NULL, NULL, NULL);
    Scopes scopes = {.count = 0};
    if (!find_scopes(kind == DW_UT_skeleton && split.cu ? &split : &unit, pc, &scopes, 0))
        return put_frame(answer, symbol, place);
    Dwarf_Files *files = NULL;
    dwarf_getsrcfiles(&unit, &files, NULL);
    size_t length = 0;
    for (size_t i = scopes.count; i-- > 0;) {
        Dwarf_Die *function = &scopes.functions[i];
        if (i < MOST_INLINED) /* of a longer chain, the outer end is the program's own code */
            length += put_frame(answer + length, name_of(function, i ? NULL : symbol), place);
        place.file = dwarf_filesrc(files, number_of(function, DW_AT_call_file), NULL, NULL);
        place.line = (unsigned)number_of(function, DW_AT_call_line);
    }
    return length;
}
