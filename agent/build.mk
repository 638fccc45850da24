# The code that the tools share is one archive, $(TOOLS). To link a program against it:
#   $(BUILD)/bin/NAME: $(call objects,SOURCES) $(TOOLS)
#   	$(LINK_TOOL) MORE_LIBRARIES
# Another build.mk adds to the archive, or to a program, with a rule that has no recipe, and names
# the libraries in TOOLS_LIBS. A program depends only on those that it uses.

TOOLS := $(BUILD)/obj/tools.a
TOOLS_SOURCES := schema/catalog.c schema/history.c \
    $(addprefix ui/common/,error.c options.c paths.c text.c units.c) \
    $(addprefix agent/,discovery.c history.c inbox.c kernel.c metrics.c naming.c process.c \
        procfs.c recorder.c retention.c store.c track.c update.c writer.c)
TOOLS_LIBS += -lsqlite3 -pthread
LINK_TOOL = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TOOLS) \
    -Wl,--as-needed $(TOOLS_LIBS)
PRODUCTS += $(BUILD)/bin/isogc-agent
PACKAGES += libsqlite3-dev libmicrohttpd-dev

$(TOOLS): $(call objects,$(TOOLS_SOURCES))
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/bin/isogc-agent: $(call objects,agent/main.c agent/server.c) $(TOOLS)
	$(LINK_TOOL) -lmicrohttpd

UNIT_TESTS += $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/agent/test_*.c))
TEST_PACKAGES += prometheus sqlite3 util-linux

$(BUILD)/tests/agent/test_%: $(BUILD)/obj/tests/unit/agent/test_%.o \
    $(call objects,tests/producer/producer.c) $(TOOLS)
	$(LINK_TOOL) -lcmocka
