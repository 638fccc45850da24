# The library's modules, without its malloc. Each test is built three ways: as shipped, under ASan
# and UBSan, and, if it has threads, under TSan.

MODULE_SOURCES := $(sort libisogc/heap/verify.c \
    $(wildcard $(addprefix libisogc/,os/*.c heap/*.c telemetry/*.c)) \
    $(addprefix libisogc/collect/,lost.c pacer.c queue.c settings.c))
MODULE_TESTS := $(basename $(notdir $(wildcard tests/unit/library/test_*.c)))
THREADED_MODULE_TESTS := $(addprefix test_,cache queue ring sites system)

ASAN_FLAGS := -O1 -fno-strict-aliasing -fsanitize=address,undefined -fno-sanitize-recover=all
# TSan lets a program have only the addresses where a position-independent one would be loaded.
TSAN_FLAGS := -O1 -fno-strict-aliasing -fsanitize=thread -Wno-tsan -no-pie -DHEAP_TOP_BYTE=0x55

# $(call module_tests,FOLDER,OBJECT_FOLDER,FLAGS,TESTS)
define module_tests
UNIT_TESTS += $(addprefix $(BUILD)/tests/$(1)/,$(4))
LIBRARY_TESTS += $(addprefix $(BUILD)/tests/$(1)/,$(4))

$(BUILD)/$(2)/modules.a: $(MODULE_SOURCES:%.c=$(BUILD)/$(2)/%.o)
	rm -f $$@ && $$(AR) rcs $$@ $$^

$(BUILD)/tests/$(1)/test_%: $(BUILD)/$(2)/tests/unit/library/test_%.o $(BUILD)/$(2)/modules.a
	mkdir -p $$(@D) && $$(CC) $$(LDFLAGS) $(3) -o $$@ $$^ -lcmocka
endef

# $(call sanitized_objects,OBJECT_FOLDER,FLAGS)
define sanitized_objects
$(BUILD)/$(1)/%.o: %.c
	@mkdir -p $$(@D)
	$$(CC) $$(BASE_FLAGS) $$(CPPFLAGS) -g $(2) -MMD -MP -c $$< -o $$@
endef

$(eval $(call sanitized_objects,obj-asan,$(ASAN_FLAGS)))
$(eval $(call sanitized_objects,obj-tsan,$(TSAN_FLAGS)))
$(eval $(call module_tests,library,obj,,$(MODULE_TESTS)))
$(eval $(call module_tests,library-asan,obj-asan,$(ASAN_FLAGS),$(MODULE_TESTS)))
$(eval $(call module_tests,library-tsan,obj-tsan,$(TSAN_FLAGS),$(THREADED_MODULE_TESTS)))

.PHONY: test-modules
test-modules: $(LIBRARY_TESTS)
	@for program in $^; do echo "$$program"; $$program || exit 1; done
