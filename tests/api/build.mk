# Programs that use isogc.h, for tests/e2e/test_api.py. They share the harness of tests/programs.

TEST_NEEDS += $(addprefix $(BUILD)/tests/api/,moving)
TEST_PACKAGES += g++ clang

$(BUILD)/tests/api/%: $(BUILD)/obj/tests/api/%.o $(call objects,tests/programs/harness.c) \
                      $(BUILD)/lib/libisogc.so
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(filter %.o,$^) -L$(BUILD)/lib -Wl,-rpath,$(abspath $(BUILD)/lib) -lisogc -o $@
