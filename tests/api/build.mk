# Programs that use isogc.h: tests for tests/e2e/test_api.py, and benchmarks. They share the harness
# of tests/programs.

API_TESTS := $(addprefix $(BUILD)/tests/api/,moving scopes)
API_BENCHMARKS := $(addprefix $(BUILD)/tests/bench/,defragment scopes)
TEST_NEEDS += $(API_TESTS)
TEST_PACKAGES += g++ clang

$(API_TESTS) $(API_BENCHMARKS): $(BUILD)/%: $(BUILD)/obj/%.o \
    $(call objects,tests/programs/harness.c) $(BUILD)/lib/libisogc.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(filter %.o,$^) -L$(BUILD)/lib -Wl,-rpath,$(abspath $(BUILD)/lib) -lisogc -o $@

.PHONY: bench-api
bench-api: $(API_BENCHMARKS)
	$(BUILD)/tests/bench/scopes empty
	$(BUILD)/tests/bench/scopes barrier
	$(BUILD)/tests/bench/defragment list
	MIB=256 $(BUILD)/tests/bench/defragment table
	tests/bench/http_load.py --build $(BUILD)
