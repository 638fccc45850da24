# `make bench` runs the benchmarks named in BENCHMARKS, one after another. Each script also runs
# alone, and takes --help.

BENCHMARKS := against_libgc real_programs startup history_commands
WORKLOADS := $(BUILD)/tests/bench/workloads
BENCH = $(PYTHON) tests/bench/$(1).py --build $(BUILD)
TEST_NEEDS += $(WORKLOADS)

ifneq ($(filter bench%,$(MAKECMDGOALS)),)
TEST_PACKAGES += time lua5.4 gawk jq redis-server
endif

.PHONY: bench bench-build bench-pauses bench-agent
bench: all bench-build
	$(foreach name,$(BENCHMARKS),$(call BENCH,$(name)) &&) true

bench-build: $(WORKLOADS) $(WORKLOADS)-libgc

$(WORKLOADS): $(call objects,tests/bench/workloads.c) $(BUILD)/lib/libisogc.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $< -L$(BUILD)/lib -lisogc -Wl,-rpath,'$$ORIGIN/../../lib' -o $@

$(WORKLOADS)-libgc: tests/bench/workloads.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) -Wall $(CFLAGS) $(LDFLAGS) -DWITH_LIBGC $< -lgc -o $@

bench-pauses: all $(BUILD)/tests/bench/iukiller $(BUILD)/tests/programs/deny
	$(call BENCH,pauses)

$(BUILD)/tests/bench/iukiller: $(call objects,tests/bench/iukiller.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

bench-agent: all $(BUILD)/tests/producer $(BUILD)/tests/bench/agent_write
	$(call BENCH,agent)

$(BUILD)/tests/bench/agent_write: \
    $(call objects,tests/bench/agent_write.c libisogc/telemetry/telemetry.c \
        $(wildcard libisogc/os/*.c))
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
