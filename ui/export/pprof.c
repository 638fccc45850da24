/* pprof's gzipped profile.proto. Protobuf lets repeated fields come in any order, so each string,
 * function and location is written when a site first needs it. */
#include <search.h>
#include <stdlib.h>
#define ZLIB_CONST
#include <zlib.h>

#include "agent/common/text.h"
#include "ui/export/formats.h"
#include "ui/export/sites.h"

/* Field numbers. */
enum { SAMPLE_TYPE = 1, SAMPLE, MAPPING, LOCATION, FUNCTION, STRING, TIME = 9, DURATION };
enum { DEFAULT_SAMPLE_TYPE = 14 };
enum { SAMPLE_LOCATION = 1, SAMPLE_VALUE, SAMPLE_LABEL };
enum { MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINE = 10 };
enum { ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { FUNCTION_NAME = 2, FUNCTION_FILE = 4 };

enum {
    WIRE_NUMBER = 0,
    WIRE_BYTES = 2,
    LONGEST_PREFIX = 3,
    GZIP_WINDOW_BITS = 15 + 16,
    ONLY_MAPPING = 1
};

/* Room for any string, and for a location or sample of STACK_FRAMES frames. */
typedef struct {
    size_t length;
    uint8_t bytes[4096];
} Message;

typedef struct {
    const void *bytes;
    size_t length;
    uint64_t number; /* a string's index, or an id */
} Written;

typedef struct {
    Export *job;
    z_stream gzip;
    Message waiting; /* zlib is slow with many small pieces */
    uint64_t strings, ids, pid_key;
    void *written[STRING + 1]; /* for each field, a tsearch tree of Written */
} Profile;

static void add_varint(Message *message, uint64_t number) {
    for (; number >= 0x80; number >>= 7)
        message->bytes[message->length++] = (uint8_t)(number | 0x80);
    message->bytes[message->length++] = (uint8_t)number;
}

static void add_number(Message *message, unsigned field, uint64_t number) {
    add_varint(message, field << 3 | WIRE_NUMBER);
    add_varint(message, number);
}

static void add_bytes(Message *message, unsigned field, const void *bytes, size_t length) {
    add_varint(message, field << 3 | WIRE_BYTES);
    add_varint(message, length);
    memcpy(message->bytes + message->length, bytes, length);
    message->length += length;
}

/* A sample type, a label and a line are each a message of two numbers. */
static void add_pair(Message *message, unsigned field, uint64_t first, uint64_t second) {
    Message pair;
    pair.length = 0;
    add_number(&pair, 1, first);
    add_number(&pair, 2, second);
    add_bytes(message, field, pair.bytes, pair.length);
}

static void compress_waiting(Profile *profile, int flush) {
    uint8_t packed[4096];
    profile->gzip.next_in = profile->waiting.bytes;
    profile->gzip.avail_in = (uInt)profile->waiting.length;
    profile->waiting.length = 0;
    do {
        profile->gzip.next_out = packed;
        profile->gzip.avail_out = sizeof packed;
        deflate(&profile->gzip, flush);
        put_bytes(profile->job, (char *)packed, sizeof packed - profile->gzip.avail_out);
    } while (profile->gzip.avail_out == 0);
}

static void emit(Profile *profile, unsigned field, const void *bytes, size_t length) {
    if (profile->waiting.length + LONGEST_PREFIX + length > sizeof profile->waiting.bytes)
        compress_waiting(profile, Z_NO_FLUSH);
    add_bytes(&profile->waiting, field, bytes, length);
}

static uint64_t emit_string(Profile *profile, const char *text) {
    FrameText safe;
    text_copy_safe(safe.text, sizeof safe.text, text);
    emit(profile, STRING, safe.text, strlen(safe.text));
    return profile->strings++;
}

static int compare_written(const void *left, const void *right) {
    const Written *a = left, *b = right;
    return a->length != b->length ? u64_compare(a->length, b->length)
                                  : memcmp(a->bytes, b->bytes, a->length);
}

/* The number that these bytes were written under, or 0 for the caller to fill in. */
static uint64_t *number_of(Profile *profile, unsigned field, const void *bytes, size_t length) {
    void **tree = &profile->written[field];
    Written **known = tfind(&(Written){bytes, length, 0}, tree, compare_written);
    if (known)
        return &(*known)->number;
    Written *written = checked(malloc(sizeof *written + length));
    *written = (Written){memcpy(written + 1, bytes, length), length, 0};
    checked(tsearch(written, tree, compare_written));
    return &written->number;
}

static uint64_t emit_name_once(Profile *profile, const char *text) {
    uint64_t *index = number_of(profile, STRING, text, strlen(text));
    if (!*index)
        *index = emit_string(profile, text);
    return *index;
}

/* Gives a function or a location its id, and empties the message. */
static uint64_t emit_once(Profile *profile, unsigned field, Message *message) {
    uint64_t *id = number_of(profile, field, message->bytes, message->length);
    if (!*id) {
        add_number(message, ID, *id = ++profile->ids);
        emit(profile, field, message->bytes, message->length);
    }
    message->length = 0;
    return *id;
}

static uint64_t emit_function(Profile *profile, const Frame *frame) {
    Message function;
    function.length = 0;
    add_number(
        &function, FUNCTION_NAME,
        emit_name_once(profile, *frame->function ? frame->function : frame_name(frame).text));
    add_number(&function, FUNCTION_FILE, emit_name_once(profile, frame->file));
    return emit_once(profile, FUNCTION, &function);
}

#define SAMPLE_TYPES(T)                                                                            \
    T(allocated_bytes, "allocated", "bytes")                                                       \
    T(live_bytes, "live", "bytes")                                                                 \
    T(published_bytes, "published", "bytes")                                                       \
    T(lost_objects, "lost_objects", "count")                                                       \
    T(lost_bytes, "lost", "bytes")

static void emit_site(void *context, const SiteRow *site) {
    Profile *profile = context;
    Message sample = {0}, location = {0};
    /* The recorder stores no frames for a site that holds little and has lost nothing. */
    static const Frame UNNAMED = {.function = "(small sites)", .file = "", .module = ""};
    for (size_t i = 0; i == 0 || i < site->stack.depth; i++) {
        const Frame *frame = site->stack.depth ? &site->stack.frames[i] : &UNNAMED;
        add_pair(&location, LOCATION_LINE, emit_function(profile, frame), frame->line);
        if (frame->inlined && i + 1 < site->stack.depth)
            continue;
        add_number(&location, LOCATION_MAPPING, ONLY_MAPPING);
        add_number(&sample, SAMPLE_LOCATION, emit_once(profile, LOCATION, &location));
    }
#define ADD_VALUE(member, name, unit) add_number(&sample, SAMPLE_VALUE, site->estimates.member);
    SAMPLE_TYPES(ADD_VALUE)
    char pid[16];
    snprintf(pid, sizeof pid, "%d", (int)site->process->pid);
    add_pair(&sample, SAMPLE_LABEL, profile->pid_key, emit_string(profile, pid));
    emit(profile, SAMPLE, sample.bytes, sample.length);
}

static void emit_header(Profile *profile) {
    const Selection *selection = &profile->job->selection;
    Message header = {0}, mapping = {0};
    emit_string(profile, "");
    profile->pid_key = emit_string(profile, "pid");
    uint64_t type_name;
#define ADD_TYPE(member, name, unit)                                                               \
    type_name = emit_string(profile, name);                                                        \
    add_pair(&header, SAMPLE_TYPE, type_name, emit_string(profile, unit));
    SAMPLE_TYPES(ADD_TYPE)
    add_number(&header, DEFAULT_SAMPLE_TYPE, type_name);
    add_number(&header, TIME, selection->from_ns);
    add_number(&header, DURATION, selection->to_ns - selection->from_ns);
    /* One mapping that claims to be fully named keeps pprof from looking for the binaries. */
    add_number(&mapping, ID, ONLY_MAPPING);
    for (unsigned field = MAPPING_HAS_FUNCTIONS; field <= MAPPING_HAS_INLINE; field++)
        add_number(&mapping, field, true);
    add_bytes(&header, MAPPING, mapping.bytes, mapping.length);
    compress_waiting(profile, Z_NO_FLUSH);
    profile->waiting = header;
}

bool export_pprof(Export *job, Error *error) {
    Profile profile = {.job = job};
    if (deflateInit2(&profile.gzip, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, MAX_MEM_LEVEL,
                     Z_DEFAULT_STRATEGY) != Z_OK)
        return error_set(error, "out of memory");
    emit_header(&profile);
    bool read = sites_read(&job->selection, "true", emit_site, &profile, error);
    compress_waiting(&profile, Z_FINISH);
    deflateEnd(&profile.gzip);
    for (unsigned field = 0; field <= STRING; field++)
        tdestroy(profile.written[field], free);
    return read;
}
