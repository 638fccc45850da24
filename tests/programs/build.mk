# Small programs that isogc must not break, and `make test-programs`.

PROGRAMS := $(BUILD)/tests/programs
PROGRAM_NAMES := $(filter-out harness plugin,$(basename $(notdir $(wildcard tests/programs/*.c))))
PROGRAM_TESTS := malloc settings programs real_programs servers
NEW_DELETE := $(addprefix $(PROGRAMS)/new_delete,-jemalloc -replaced) $(PROGRAMS)/new_delete
PROGRAM_FILES := $(addprefix $(PROGRAMS)/,$(PROGRAM_NAMES) plugin.so modes-linked) $(NEW_DELETE)
TEST_NEEDS += $(PROGRAM_FILES)
TEST_PACKAGES += g++ libjemalloc2 gdb strace git perl sqlite3 xz-utils ruby \
                 libpython3.11-testsuite libfaketime

# What the full run needs besides. Debian starts the servers that it installs; the tests start
# their own.
ifneq ($(filter test-programs,$(MAKECMDGOALS)),)
TEST_PACKAGES += clang cmake nodejs default-jdk-headless lua5.4 vim gawk jq tcl zstd bzip2 openssl \
                 redis-server memcached nginx postgresql
endif

$(PROGRAMS)/second_allocator $(PROGRAMS)/new_delete-jemalloc: \
    private PROGRAM_LIBS := -Wl,--no-as-needed -l:libjemalloc.so.2

# They leak on purpose, and the compiler must not help.
$(BUILD)/obj/tests/programs/%.o: LOCAL_FLAGS += -fno-builtin -U_FORTIFY_SOURCE

$(PROGRAMS)/%: $(BUILD)/obj/tests/programs/%.o $(BUILD)/obj/tests/programs/harness.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $^ -o $@ $(PROGRAM_LIBS)

$(PROGRAMS)/deny $(PROGRAMS)/contract: $(PROGRAMS)/%: $(BUILD)/obj/tests/programs/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $^ -o $@

# A setuid program cannot be preloaded, but it can have been linked with the library.
$(PROGRAMS)/modes-linked: $(call objects,tests/programs/modes.c tests/programs/harness.c) \
                          $(BUILD)/lib/libisogc.a
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $^ -o $@

$(NEW_DELETE): tests/programs/new_delete.cc
	@mkdir -p $(@D)
	$(CXX) -std=c++17 -O0 $(if $(filter %-replaced,$@),-DREPLACES) $< -o $@ $(PROGRAM_LIBS)

$(PROGRAMS)/plugin.so: tests/programs/plugin.c
	@mkdir -p $(@D)
	$(CC) -O2 -shared -fPIC $< -o $@

.PHONY: programs test-programs
test-programs: all $(PROGRAM_FILES)
	ISOGC_TEST_ALL=1 ISOGC_TEST_BUILD=$(abspath $(BUILD)) $(PYTHON) -m pytest -q -rs \
	    -p no:cacheprovider $(addprefix tests/e2e/test_,$(addsuffix .py,$(PROGRAM_TESTS)))

programs: $(PROGRAM_FILES) $(BUILD)/lib/libisogc.so
