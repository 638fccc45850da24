# `make soak [SOAK_SECONDS=N]`: see soak.py.

SOAK_SECONDS ?= 1200
SOAK_PROGRAMS := $(addprefix $(BUILD)/tests/soak/,server totals)

ifneq ($(filter soak,$(MAKECMDGOALS)),)
TEST_PACKAGES += redis-server
endif

.PHONY: soak
soak: all $(SOAK_PROGRAMS)
	$(PYTHON) tests/soak/soak.py --build $(BUILD) --seconds $(SOAK_SECONDS)

$(SOAK_PROGRAMS): $(BUILD)/%: $(BUILD)/obj/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
