# Each folder describes its own products in a build.mk, by adding to these lists:
#   PRODUCTS    what `make` builds            PACKAGES       Debian packages needed to build
#   UNIT_TESTS  cmocka programs to run        TEST_PACKAGES  those needed to test and lint
#   TEST_NEEDS  what the end-to-end tests need built
#   GENERATED   headers that must exist before clang-tidy reads the code

VERSION := 0.1.0
BUILD ?= build
CFLAGS ?= -O2 -g
WARNINGS := -Wall -Wextra -Wconversion
BASE_FLAGS := -std=gnu11 -D_GNU_SOURCE -DISOGC_VERSION='"$(VERSION)"' -I. -Ilibisogc/include \
              -I$(BUILD)/generated
PYTHON := /usr/bin/python3

PACKAGES := gcc make libc6-dev
TEST_PACKAGES := libcmocka-dev python3-pytest clang-format clang-tidy

MAKEFLAGS += --no-builtin-rules
.DEFAULT_GOAL := all
.DELETE_ON_ERROR:
.SECONDARY:
.PHONY: all deps test test-build unit e2e lint format clean

# $(call objects,SOURCES) names their object files.
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

$(BUILD)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) $(if $(filter tests/%,$<),-Wall,$(WARNINGS)) $(CPPFLAGS) $(CFLAGS) \
	    $(LOCAL_FLAGS) -MMD -MP -c $< -o $@

include $(sort $(wildcard */build.mk ui/*/build.mk tests/*/build.mk))
-include $(shell find $(BUILD) -name '*.d' 2>/dev/null)

all: $(PRODUCTS)

# `make deps demo` installs only what building takes.
NEEDED = $(PACKAGES) $(if $(filter-out deps all demo install deb,$(MAKECMDGOALS)),$(TEST_PACKAGES))
# Debian starts these when it installs them, but the tests need only their programs.
SERVERS := memcached nginx postgresql prometheus redis-server

# The goals after `deps` must wait for it, even under -j.
ifneq ($(filter deps,$(MAKECMDGOALS)),)
.NOTPARALLEL:
endif

deps:
	@missing=$$(for package in $(sort $(NEEDED)); do \
	    dpkg-query -W -f '$${Status}' $$package 2>/dev/null | grep -q 'ok installed' || \
	    echo $$package; done); \
	[ -z "$$missing" ] || { sudo=$$([ "$$(id -u)" = 0 ] || echo sudo); \
	    $$sudo apt-get update && $$sudo env DEBIAN_FRONTEND=noninteractive \
	    apt-get install -y --no-install-recommends $$missing && \
	    for server in $$(echo "$$missing" | grep -x $(SERVERS:%=-e %)); do \
	    [ ! -d /run/systemd/system ] || $$sudo systemctl disable --now $$server; done; }

test: unit e2e

test-build: all $(UNIT_TESTS) $(TEST_NEEDS)

unit: $(UNIT_TESTS)
	@for program in $^; do echo "$$program"; $$program || exit 1; done

e2e: all $(TEST_NEEDS)
	ISOGC_TEST_BUILD="$(abspath $(BUILD))" $(PYTHON) -m pytest -q -rs -p no:cacheprovider tests/e2e

C_FILES = $(shell find $(wildcard libisogc schema agent ui bpf tests) \
                  -name '*.[ch]' -o -name '*.cc')
HOST_C_FILES = $(filter-out %.bpf.c,$(filter %.c,$(C_FILES)))

lint: $(GENERATED)
	clang-format --dry-run --Werror $(C_FILES)
	$(CC) $(BASE_FLAGS) $(WARNINGS) -Werror -fsyntax-only $(filter-out tests/%,$(HOST_C_FILES))
	printf '%s\n' $(HOST_C_FILES) | \
	    xargs -P "$$(nproc)" -I{} clang-tidy --quiet {} -- $(BASE_FLAGS)

format:
	clang-format -i $(C_FILES)

clean:
	rm -rf $(BUILD)
