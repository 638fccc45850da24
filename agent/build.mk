# The code that the tools share is one archive, $(TOOLS). To link a program against it:
#   $(BUILD)/bin/NAME: $(call objects,SOURCES) $(TOOLS)
#   	$(LINK_TOOL) MORE_LIBRARIES
# Another build.mk may name more libraries in TOOLS_LIBS. A program depends only on those it uses.

TOOLS := $(BUILD)/obj/tools.a
AGENT_SOURCES := agent/main.c agent/server.c
TOOLS_SOURCES := $(filter-out $(AGENT_SOURCES),$(wildcard schema/*.c agent/*.c agent/common/*.c))
TOOLS_LIBS += -lsqlite3 -pthread -ldw -lelf -l:libsupc++.a
LINK_TOOL = mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o,$^) $(TOOLS) \
    -Wl,--as-needed $(TOOLS_LIBS)
PRODUCTS += $(BUILD)/bin/isogc-agent
PACKAGES += libsqlite3-dev libmicrohttpd-dev libdw-dev g++

$(TOOLS): $(call objects,$(TOOLS_SOURCES))
	rm -f $@ && $(AR) rcs $@ $^

$(BUILD)/bin/isogc-agent: $(call objects,$(AGENT_SOURCES)) $(TOOLS)
	$(LINK_TOOL) -lmicrohttpd

UNIT_TESTS += $(patsubst tests/unit/%.c,$(BUILD)/tests/%,$(wildcard tests/unit/agent/test_*.c))
TEST_PACKAGES += prometheus sqlite3 util-linux

$(BUILD)/tests/agent/test_%: $(BUILD)/obj/tests/unit/agent/test_%.o \
    $(call objects,tests/producer/producer.c) $(TOOLS)
	$(LINK_TOOL) -lcmocka
