/* pprof's gzipped profile.proto. Protobuf lets repeated fields come in any order, so each site is
 * written with its own strings, functions and locations, and nothing is remembered. */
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
enum { MAPPING_ID = 1, MAPPING_HAS_FUNCTIONS = 7, MAPPING_HAS_INLINE = 10 };
enum { LOCATION_ID = 1, LOCATION_MAPPING, LOCATION_LINE = 4 };
enum { FUNCTION_ID = 1, FUNCTION_NAME, FUNCTION_FILE = 4 };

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
    Export *job;
    z_stream gzip;
    Message waiting; /* zlib is slow with many small pieces */
    uint64_t strings, ids, pid_key;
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

static uint64_t emit_function(Profile *profile, const Frame *frame) {
    Message function;
    function.length = 0;
    add_number(&function, FUNCTION_ID, ++profile->ids);
    add_number(&function, FUNCTION_NAME, emit_string(profile, frame_name(frame).text));
    add_number(&function, FUNCTION_FILE, emit_string(profile, frame->file));
    emit(profile, FUNCTION, function.bytes, function.length);
    return profile->ids;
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
        add_number(&location, LOCATION_ID, ++profile->ids);
        add_number(&location, LOCATION_MAPPING, ONLY_MAPPING);
        emit(profile, LOCATION, location.bytes, location.length);
        location.length = 0;
        add_number(&sample, SAMPLE_LOCATION, profile->ids);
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
    add_number(&mapping, MAPPING_ID, ONLY_MAPPING);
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
    return read;
}
