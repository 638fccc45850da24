PACKAGES += libdw-dev g++
TEST_PACKAGES += chromium chromium-sandbox
TOOLS_LIBS += -ldw -lelf -l:libsupc++.a -lm

$(TOOLS): $(call objects,$(addprefix agent/,symbols.c symbols_culprit.c symbols_dwarf.c \
    symbols_helper.c))
$(BUILD)/bin/isogc: $(call objects,$(addprefix ui/report/,analysis.c figures.c findings.c html.c \
    json.c leaks.c leaks_command.c mmu.c percentiles.c plots.c ranking.c report_command.c stalls.c \
    svg.c tables.c text.c wording.c))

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
