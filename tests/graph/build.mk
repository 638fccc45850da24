# Tests of the running collector. They link the library's objects, so as to see inside it.
# `make test-seeds` runs the random graphs for SEEDS seeds, from SEED if that is set.

SEEDS ?= 1000
GRAPH := $(BUILD)/tests/graph/graph
GRAPH_LIBRARY = $(sort $(LIBRARY_OBJECTS) $(call objects,libisogc/heap/verify.c))
UNIT_TESTS += $(GRAPH)

$(GRAPH): $(call objects,$(addprefix tests/graph/,main.c island.c mutate.c)) $(GRAPH_LIBRARY)
	mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,now -o $@ $^

# These step through cycles. The linker sends the calls named in WRAPPED to the test's own code.
STEPPED_TESTS := $(patsubst %.c,$(BUILD)/%,$(wildcard tests/graph/test_*.c))
UNIT_TESTS += $(STEPPED_TESTS)

$(STEPPED_TESTS): WRAPPED = dirty_watch_step report_round pause_run delete_begin delete_batch \
    pause_expects_little assist_poll assist_before_waiting $(ALSO_WRAPPED)
$(BUILD)/tests/graph/test_traps: ALSO_WRAPPED = world_has_moved tracking_disarm pacer_late_armings \
    pages_find
$(BUILD)/tests/graph/test_requests: ALSO_WRAPPED = sites_published

$(STEPPED_TESTS): $(BUILD)/%: $(BUILD)/obj/%.o $(call objects,tests/graph/stepper.c) $(GRAPH_LIBRARY)
	mkdir -p $(@D) && $(CC) $(CFLAGS) $(LDFLAGS) -Wl,-z,now $(WRAPPED:%=-Wl,--wrap=%) -o $@ $^ -lcmocka

.PHONY: test-seeds
test-seeds: $(GRAPH)
	$< $(or $(SEED),$$(date +%s)) $(SEEDS)
