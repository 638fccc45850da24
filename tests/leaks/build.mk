# Built as programs are shipped: optimized, and without frame pointers.
TEST_NEEDS += $(BUILD)/tests/planted $(BUILD)/tests/planted_cxx
TEST_PACKAGES += sqlite3 valgrind

$(BUILD)/tests/planted: tests/leaks/planted.c
	@mkdir -p $(@D)
	$(CC) -O2 -g -pthread $< -o $@

$(BUILD)/tests/planted_cxx: tests/leaks/planted_cxx.cc
	@mkdir -p $(@D)
	$(CXX) -O2 -g $< -o $@
