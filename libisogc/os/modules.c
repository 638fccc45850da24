/* The loaded file that an instruction belongs to. */
#include "libisogc/os/modules.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <link.h>
#include <sys/auxv.h>

#include "libisogc/os/mappings.h"
#include "libisogc/os/system.h"

bool module_at(Address pc, LoadedFile *file) {
    struct dl_find_object object;
    if (_dl_find_object((void *)pc, &object) != 0)
        return false;
    *file = (LoadedFile){{(Address)object.dlfo_map_start, (Address)object.dlfo_map_end},
                         object.dlfo_link_map->l_addr,
                         object.dlfo_link_map->l_name};
    return true;
}

/* The headers are usually mapped, but nothing promises it. */
static bool peek_at(void *to, Address from, size_t bytes) {
    return memory_peek(to, (Range){from, from + bytes}) == bytes;
}

static size_t find_build_id(Range notes, uint8_t *id, size_t capacity) {
    ElfW(Nhdr) note = {0};
    while (notes.start + sizeof note < notes.end && peek_at(&note, notes.start, sizeof note)) {
        Address content = notes.start + sizeof note + round_up(note.n_namesz, 4);
        if (note.n_type == NT_GNU_BUILD_ID && note.n_descsz <= capacity &&
            peek_at(id, content, note.n_descsz))
            return note.n_descsz;
        notes.start = content + round_up(note.n_descsz, 4);
    }
    return 0;
}

size_t module_build_id(const LoadedFile *file, uint8_t *id, size_t capacity) {
    ElfW(Ehdr) header = {0};
    if (!peek_at(&header, file->range.start, sizeof header) ||
        memcmp(header.e_ident, ELFMAG, SELFMAG) != 0)
        return 0;
    size_t length = 0;
    for (size_t i = 0; i < header.e_phnum && !length; i++) {
        ElfW(Phdr) segment = {0};
        peek_at(&segment, file->range.start + header.e_phoff + i * sizeof segment, sizeof segment);
        Address start = file->bias + segment.p_vaddr;
        if (segment.p_type == PT_NOTE)
            length = find_build_id((Range){start, start + segment.p_filesz}, id, capacity);
    }
    return length;
}

void module_path(const LoadedFile *file, char *path, size_t capacity) {
    long length = 0;
    if (!*file->name)
        length = sys(readlinkat, AT_FDCWD, "/proc/thread-self/exe", path, capacity);
    else if (*file->name != '/' && (length = sys(getcwd, path, capacity)) > 0)
        path[length - 1] = '/';
    if (length < 0 || (size_t)length + strlen(file->name) >= capacity)
        *path = '\0';
    else
        memcpy(path + length, file->name, strlen(file->name) + 1);
}

/* The whole file is mapped, section headers and all, though not always where it is linked. */
Address vdso_function(const char *name) {
    Address start = getauxval(AT_SYSINFO_EHDR);
    const ElfW(Ehdr) *header = (const ElfW(Ehdr) *)start;
    for (size_t i = 0; header && i < header->e_shnum; i++) {
        const ElfW(Shdr) *sections = (const ElfW(Shdr) *)(start + header->e_shoff);
        if (sections[i].sh_type != SHT_DYNSYM)
            continue;
        const ElfW(Sym) *symbols = (const ElfW(Sym) *)(start + sections[i].sh_offset);
        const char *names = (const char *)start + sections[sections[i].sh_link].sh_offset;
        for (size_t at = 0; at < sections[i].sh_size / sizeof *symbols; at++)
            if (strcmp(names + symbols[at].st_name, name) == 0)
                return start + symbols[at].st_value - (sections[i].sh_addr - sections[i].sh_offset);
    }
    return 0;
}
