.PHONY: demo
demo: all $(BUILD)/tests/demo/server
	@tests/demo/run.sh $(BUILD)

TEST_NEEDS += $(BUILD)/tests/demo/server $(BUILD)/tests/demo/habits

$(BUILD)/tests/demo/server $(BUILD)/tests/demo/habits: $(BUILD)/%: $(BUILD)/obj/%.o
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
