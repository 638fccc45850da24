# The programs that test libgc's interface are built against Debian's libgc, and run on both.
TEST_NEEDS += $(BUILD)/tests/libgc_cases $(BUILD)/tests/libgc_plugin.so $(BUILD)/tests/weak_cases
TEST_PACKAGES += libgc-dev w3m nix-bin neko poke asymptote crystal ecl guile-3.0

LIBGC_CASES := $(addprefix tests/libgc/,cases.c allocation.c roots.c finalization.c kinds.c \
                                        threads.c settings.c)

$(BUILD)/tests/libgc_cases: $(call objects,$(LIBGC_CASES))
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $^ -pthread -lgc -o $@

$(BUILD)/tests/libgc_plugin.so: tests/libgc/plugin.c
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) -shared -fPIC $< -o $@

$(BUILD)/tests/weak_cases: $(call objects,tests/libgc/cases.c tests/libgc/weak.c) \
                           $(BUILD)/lib/libisogc.so
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $(filter %.o,$^) -pthread -L$(BUILD)/lib -lisogc \
	    -Wl,-rpath,'$$ORIGIN/../lib' -o $@

CORE_TESTS := $(BUILD)/tests/test_table $(BUILD)/tests/test_thread
UNIT_TESTS += $(CORE_TESTS)

$(CORE_TESTS): $(BUILD)/tests/%: $(BUILD)/obj/tests/libgc/%.o $(call objects,$(LIBRARY_CORE))
	@mkdir -p $(@D)
	$(CC) $(LDFLAGS) $^ -lcmocka -o $@
