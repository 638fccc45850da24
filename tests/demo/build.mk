.PHONY: demo
demo: all $(BUILD)/tests/demo/server
	@tests/demo/run.sh $(BUILD)

TEST_NEEDS += $(BUILD)/tests/demo/server

$(BUILD)/tests/demo/server: $(call objects,tests/demo/server.c)
	@mkdir -p $(@D)
	$(CC) $(CFLAGS) $(LDFLAGS) $^ -o $@
