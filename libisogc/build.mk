# libisogc. LIBRARY_CORE is everything but the functions that it exports.

# os/cpu.h needs SSE 4.1, and tests and linters include it too.
BASE_FLAGS += -march=x86-64-v2

PACKAGES += systemtap-sdt-dev
PRODUCTS += $(BUILD)/lib/libisogc.so $(BUILD)/lib/libisogc.a

SONAME := libisogc.so.0
LIBRARY_CORE := $(filter-out %/heap/verify.c, \
    $(wildcard $(addprefix libisogc/,os/*.c heap/*.c collect/*.c telemetry/*.c)))
LIBRARY_WRAPPERS := $(wildcard libisogc/interpose/*.c)
LIBRARY_OBJECTS := $(call objects,$(LIBRARY_CORE) $(LIBRARY_WRAPPERS))

# Unwind tables let cancellation and C++ exceptions pass through, and let us walk our own frames.
# The wrappers replace the very functions that fortification would redirect to.
LIBRARY_FLAGS := -fPIC -fvisibility=hidden -fno-plt -fasynchronous-unwind-tables \
                 -U_FORTIFY_SOURCE -fno-strict-aliasing -fno-builtin-malloc -fno-builtin-calloc \
                 -fno-builtin-realloc -fno-builtin-free -fno-tree-slp-vectorize -falign-functions=64
LIBRARY_LINK := -shared -Wl,-z,now,-z,nodelete,-z,defs,-z,noexecstack

$(BUILD)/obj/libisogc/%.o: LOCAL_FLAGS += $(LIBRARY_FLAGS)

$(BUILD)/lib/$(SONAME): $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(LIBRARY_LINK) -Wl,-soname,$(SONAME) $^ -o $@

$(BUILD)/lib/libisogc.so: $(BUILD)/lib/$(SONAME)
	ln -sf $(SONAME) $@

# One object, so that a program that uses any of it gets the constructor and the wrappers too, and
# none of our own names.
$(BUILD)/lib/libisogc.a: $(LIBRARY_OBJECTS)
	@mkdir -p $(@D)
	$(CC) -r $^ -o $(BUILD)/obj/isogc.o
	objcopy --localize-hidden $(BUILD)/obj/isogc.o
	rm -f $@ && $(AR) rcs $@ $(BUILD)/obj/isogc.o

-include libisogc/libgc/build.mk
