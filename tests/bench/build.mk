.PHONY: bench-pauses
bench-pauses: all $(BUILD)/tests/bench/iukiller $(BUILD)/tests/programs/deny
	$(PYTHON) tests/bench/pauses.py $(BUILD)

$(BUILD)/tests/bench/iukiller: $(call objects,tests/bench/iukiller.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@

.PHONY: bench-programs
bench-programs: all
	$(PYTHON) tests/bench/real_programs.py $(BUILD)
