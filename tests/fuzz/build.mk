# `make fuzz` runs the reader's fuzzer for FUZZ_SECONDS. The test suite runs it briefly.

FUZZ_SECONDS ?= 300
FUZZ_READER := $(BUILD)/tests/fuzz/reader
FUZZ_SOURCES := tests/fuzz/reader.c tests/producer/producer.c schema/catalog.c schema/history.c \
    $(addprefix agent/,history.c metrics.c process.c store.c track.c update.c) \
    $(addprefix agent/common/,error.c text.c units.c)
TEST_NEEDS += $(FUZZ_READER)
TEST_PACKAGES += libclang-rt-dev

# As a PIE it would now and then be loaded into the sanitizer's range, where addresses are more random.
$(FUZZ_READER): $(FUZZ_SOURCES) $(wildcard schema/*.h agent/*.h agent/common/*.h bpf/messages.h)
	@mkdir -p $(@D)
	clang $(BASE_FLAGS) -O1 -g -fsanitize=fuzzer,address,undefined -fno-sanitize-recover=all \
	    -no-pie $(FUZZ_SOURCES) -lsqlite3 -o $@

.PHONY: fuzz
fuzz: $(FUZZ_READER)
	mkdir -p $<.corpus
	$< -max_total_time=$(FUZZ_SECONDS) -max_len=1100 -artifact_prefix=$<. $<.corpus
