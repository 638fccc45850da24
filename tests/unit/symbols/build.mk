# Symbol resolution is tested on builds of one library that differ in their debug information.
SYMBOL_TESTS := $(BUILD)/tests/symbols
SYMBOL_FLAGS_dwarf4 := -gdwarf-4
SYMBOL_FLAGS_split := -gsplit-dwarf
UNIT_TESTS += $(SYMBOL_TESTS)/test_symbols

$(SYMBOL_TESTS)/%.so: tests/unit/symbols/fixture.cc
	@mkdir -p $(@D)
	$(CXX) -O2 -g -shared -fPIC -Wl,--build-id $(SYMBOL_FLAGS_$*) $< -o $@

$(SYMBOL_TESTS)/noindex.so: $(SYMBOL_TESTS)/pic.so
	objcopy --remove-section .debug_aranges $< $@

$(SYMBOL_TESTS)/test_symbols: $(call objects,tests/unit/symbols/test_symbols.c) $(TOOLS) \
    | $(patsubst %,$(SYMBOL_TESTS)/%.so,pic dwarf4 split noindex)
	$(LINK_TOOL) -lcmocka
