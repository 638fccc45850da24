PRODUCER_OBJECTS := $(call objects,tests/producer/producer.c)
TEST_NEEDS += $(BUILD)/tests/producer
TEST_PACKAGES += systemtap-sdt-dev

$(BUILD)/tests/producer: $(call objects,tests/producer/main.c) $(PRODUCER_OBJECTS) $(TOOLS)
	$(LINK_TOOL)
