# The code that the tools share is one archive, $(TOOLS). To link a program against it:
#   $(BUILD)/bin/NAME: $(call objects,SOURCES) $(TOOLS)
#   	$(LINK_TOOL) MORE_LIBRARIES
# Another build.mk adds to the archive, or to a program, with a rule that has no recipe, and names
# the libraries in TOOLS_LIBS. A program depends only on those that it uses.

TOOLS := $(BUILD)/obj/tools.a
TOOLS_SOURCES := schema/catalog.c schema/history.c \
    $(addprefix ui/common/,error.c options.c paths.c text.c units.c) \
    $(addprefix agent/,discovery.c history.c process.c procfs.c)
TOOLS_LIBS += -lsqlite3 -pthread
LINK_TOOL = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TOOLS) \
    -Wl,--as-needed $(TOOLS_LIBS)
PACKAGES += libsqlite3-dev

$(TOOLS): $(call objects,$(TOOLS_SOURCES))
	rm -f $@ && $(AR) rcs $@ $^
