# libgc.so.1: the core, libgc's interface, and none of the wrappers. libisogc carries the interface
# too, unexported, so that a process that loads both has one collector: see exports.c.

PRODUCTS += $(BUILD)/lib/isogc/libgc.so.1

LIBGC_EXPORTS := libisogc/libgc/exports.c
LIBGC_GUEST := libisogc/libgc/guest.c
LIBGC_LAYER := $(filter-out $(LIBGC_EXPORTS) $(LIBGC_GUEST),$(wildcard libisogc/libgc/*.c))

$(BUILD)/lib/$(SONAME) $(BUILD)/lib/libisogc.a: $(call objects,$(LIBGC_LAYER) $(LIBGC_GUEST))

$(BUILD)/lib/isogc/libgc.so.1: $(call objects,$(LIBRARY_CORE) $(LIBGC_LAYER) $(LIBGC_EXPORTS))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $(LIBRARY_LINK) -Wl,-soname,libgc.so.1 $^ \
	    -Wl,--version-script,libisogc/libgc/exports.map -o $@
