PRODUCTS += $(BUILD)/bin/isogc

$(BUILD)/bin/isogc: $(call objects,$(wildcard ui/cli/*.c ui/export/*.c ui/report/*.c)) $(TOOLS)
	$(LINK_TOOL)
