/* Walking a stack by the tables in .eh_frame (the DWARF call frame format, as the x86-64 psABI and
 * the Linux Standard Base amend it). Only the frame's address, the return address and rbp are
 * followed, which is enough for compiled code. */
#include "libisogc/os/unwind.h"

#include <dlfcn.h>

enum { COLUMN_RBP = 6, COLUMN_RSP = 7, COLUMN_RETURN = 16, COLUMN_NONE = 255 };

/* How to get from a frame to its caller. The canonical frame address is the caller's sp. */
typedef struct {
    int32_t frame_offset;
    int16_t rbp_offset; /* from the frame address; 0 if rbp is unchanged */
    uint8_t frame_column;
    bool outermost;
} Rule;

_Static_assert(sizeof(Rule) == sizeof(uint64_t), "a rule is cached as one word");

static const Rule NO_RULE = {.frame_column = COLUMN_NONE};

static uint64_t take_bytes(const uint8_t **at, size_t count) {
    uint64_t value = 0;
    memcpy(&value, *at, count);
    *at += count;
    return value;
}

static uint64_t take_leb128(const uint8_t **at, bool is_signed) {
    uint64_t value = 0;
    unsigned shift = 0;
    uint8_t byte;
    do {
        byte = *(*at)++;
        value |= (uint64_t)(byte & 0x7f) << (shift & 63);
        shift += 7;
    } while (byte & 0x80);
    return is_signed && shift < 64 && byte & 0x40 ? value | UINT64_MAX << shift : value;
}

#define take_unsigned(at) take_leb128(at, false)
#define take_signed(at) ((int64_t)take_leb128(at, true))

static size_t encoded_bytes(uint8_t encoding) {
    return (encoding & 7) == 3 ? 4 : (encoding & 7) == 2 ? 2 : 8;
}

typedef struct {
    Address location, target;
    uint64_t code_factor;
    int64_t data_factor;
    Rule rule, initial, remembered[4];
    size_t depth;
} Machine;

static void save_column(Machine *machine, uint64_t column, int64_t offset) {
    if (column == COLUMN_RBP)
        machine->rule.rbp_offset = (int16_t)(offset * machine->data_factor);
}

static void restore_column(Machine *machine, uint64_t column) {
    if (column == COLUMN_RBP)
        machine->rule.rbp_offset = machine->initial.rbp_offset;
}

/* The one expression that is followed is the linker's for a PLT entry, which has pushed a word by
 * its eleventh byte. */
static void define_by_expression(Machine *machine, const uint8_t **at) {
    static const uint8_t plt[] = {0x77, 0x08, 0x80, 0x00, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22};
    size_t length = take_unsigned(at);
    bool is_plt = length == sizeof plt && memcmp(*at, plt, length) == 0;
    machine->rule.frame_column = is_plt ? COLUMN_RSP : COLUMN_NONE;
    machine->rule.frame_offset = machine->target % 16 >= 11 ? 16 : 8;
    *at += length;
}

/* Returns false for an instruction that we do not follow. */
static bool run_extended(Machine *machine, uint8_t code, const uint8_t **at) {
    Rule *rule = &machine->rule;
    uint64_t column;
    switch (code) {
    case 0x00: /* nop */
        return true;
    case 0x02: /* advance_loc1, 2 and 4 */
    case 0x03:
    case 0x04:
        machine->location += take_bytes(at, (size_t)1 << (code - 2)) * machine->code_factor;
        return true;
    case 0x05: /* offset_extended, and its signed form */
    case 0x11:
        column = take_unsigned(at);
        save_column(machine, column, (int64_t)take_leb128(at, code == 0x11));
        return true;
    case 0x06: /* restore_extended, same_value */
    case 0x08:
        restore_column(machine, take_unsigned(at));
        return true;
    case 0x07: /* undefined */
        rule->outermost |= take_unsigned(at) == COLUMN_RETURN;
        return true;
    case 0x0a: /* remember_state */
        if (machine->depth == COUNT_OF(machine->remembered))
            return false;
        machine->remembered[machine->depth++] = *rule;
        return true;
    case 0x0b: /* restore_state */
        if (machine->depth == 0)
            return false;
        *rule = machine->remembered[--machine->depth];
        return true;
    case 0x0c: /* def_cfa */
        rule->frame_column = (uint8_t)take_unsigned(at);
        rule->frame_offset = (int32_t)take_unsigned(at);
        return true;
    case 0x0d: /* def_cfa_register */
        rule->frame_column = (uint8_t)take_unsigned(at);
        return true;
    case 0x0e: /* def_cfa_offset */
        rule->frame_offset = (int32_t)take_unsigned(at);
        return true;
    case 0x0f: /* def_cfa_expression */
        define_by_expression(machine, at);
        return true;
    case 0x2e: /* GNU_args_size */
        take_unsigned(at);
        return true;
    default:
        return false;
    }
}

static bool run(Machine *machine, const uint8_t *at, const uint8_t *end) {
    while (at < end && machine->location <= machine->target) {
        uint8_t code = *at++, operand = code & 0x3f;
        if (code >> 6 == 1)
            machine->location += operand * machine->code_factor;
        else if (code >> 6 == 2)
            save_column(machine, operand, (int64_t)take_unsigned(&at));
        else if (code >> 6 == 3)
            restore_column(machine, operand);
        else if (!run_extended(machine, code, &at))
            return false;
    }
    return true;
}

/* Runs the common entry that a function's entry refers to. Returns how the function's entry
 * encodes addresses, or 0 to give up. */
static uint8_t run_common_entry(Machine *machine, const uint8_t *at) {
    size_t length = take_bytes(&at, 4);
    const uint8_t *end = at + length;
    const char *augmentation = (const char *)at + 5;
    if (*augmentation != 'z')
        return 0;
    at += 5 + strlen(augmentation) + 1;
    machine->code_factor = take_unsigned(&at);
    machine->data_factor = take_signed(&at);
    take_unsigned(&at);
    length = take_unsigned(&at);
    const uint8_t *instructions = at + length;
    uint8_t encoding = 0;
    while (*++augmentation) {
        if (*augmentation == 'R')
            encoding = *at++;
        else if (*augmentation == 'P')
            at += 1 + encoded_bytes(*at);
        else if (*augmentation == 'L')
            at++;
        else
            return 0;
    }
    return run(machine, instructions, end) ? encoding : 0;
}

static Rule find_rule(Address pc) {
    /* Version 1, then a four-byte pointer, count and table: what every linker writes. */
    static const uint8_t usual_header[] = {1, 0x1b, 0x03, 0x3b};
    struct dl_find_object object;
    if (_dl_find_object((void *)pc, &object) != 0 || !object.dlfo_eh_frame ||
        memcmp(object.dlfo_eh_frame, usual_header, sizeof usual_header) != 0)
        return NO_RULE;
    const uint8_t *header = object.dlfo_eh_frame;
    const struct { int32_t function, entry; } *table = (const void *)(header + 12);
    size_t count = ((const uint32_t *)header)[2];
    if (count == 0)
        return NO_RULE;
    while (count > 1) {
        size_t half = count / 2;
        if ((Address)(header + table[half].function) <= pc)
            table += half;
        count -= half;
    }

    Address function = (Address)(header + table->function);
    Machine machine = {.location = function, .target = pc, .rule = NO_RULE};
    const uint8_t *at = header + table->entry;
    size_t length = take_bytes(&at, 4);
    const uint8_t *end = at + length, *common = at;
    common -= take_bytes(&at, 4);
    uint8_t encoding = run_common_entry(&machine, common);
    at += encoded_bytes(encoding);
    if (!encoding || pc - function >= take_bytes(&at, encoded_bytes(encoding)))
        return NO_RULE;
    length = take_unsigned(&at);
    machine.initial = machine.rule;
    return run(&machine, at + length, end) ? machine.rule : NO_RULE;
}

/* Any thread reads and writes an entry. The key is the pc xor the rule, so a torn entry misses. */
static struct { _Atomic uint64_t key, rule; } cache[2048];

static Rule rule_for(Address pc) {
    size_t index = (pc ^ pc >> 11) % COUNT_OF(cache);
    uint64_t word = peek(cache[index].rule);
    Rule rule;
    if ((peek(cache[index].key) ^ word) == pc) {
        memcpy(&rule, &word, sizeof rule);
        return rule;
    }
    rule = find_rule(pc);
    memcpy(&word, &rule, sizeof word);
    poke(cache[index].rule, word);
    poke(cache[index].key, pc ^ word);
    return rule;
}

void unwind_forget(void) {
    for (size_t i = 0; i < COUNT_OF(cache); i++)
        poke(cache[i].key, 0);
}

__attribute__((no_sanitize_address)) static bool read_word(Address at, Range stack, Address *word) {
    if (at % sizeof *word || at < stack.start || at > stack.end - sizeof *word)
        return false;
    *word = *(const Address *)at;
    return true;
}

UnwindStep unwind_step(Frame *frame, Range stack) {
    Rule rule = rule_for(frame->pc - frame->after_call);
    if (rule.outermost)
        return UNWIND_OUTERMOST;
    if (rule.frame_column != COLUMN_RSP && rule.frame_column != COLUMN_RBP)
        return UNWIND_LOST;
    Address base = rule.frame_column == COLUMN_RSP ? frame->sp : frame->frame_pointer;
    Address caller_sp = base + (Address)rule.frame_offset;
    if (caller_sp <= frame->sp || !read_word(caller_sp - sizeof(Address), stack, &frame->pc))
        return UNWIND_LOST;
    /* In an epilogue the rule still names the slot that rbp has been popped from. */
    Address rbp_slot = caller_sp + (Address)rule.rbp_offset;
    if (rule.rbp_offset && rbp_slot >= frame->sp &&
        !read_word(rbp_slot, stack, &frame->frame_pointer))
        return UNWIND_LOST;
    frame->sp = caller_sp;
    frame->after_call = true;
    return UNWIND_CALLER;
}
