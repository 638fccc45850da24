# ui/export and ui/report add their commands' objects to this program.

PRODUCTS += $(BUILD)/bin/isogc

$(BUILD)/bin/isogc: $(call objects,$(wildcard ui/cli/*.c)) $(TOOLS)
	$(LINK_TOOL)
