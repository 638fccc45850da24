PRODUCTS += $(BUILD)/bin/isogc-top
PACKAGES += libncurses-dev
TEST_PACKAGES += tmux

# All but the terminal and the command line, which the unit tests do without.
TOP_OBJECTS := $(call objects,$(addprefix ui/top/,archive.c canvas.c keys.c list.c live.c model.c \
    panel_cycles.c panel_log.c panel_memory.c panel_pauses.c panel_time.c player.c replay.c \
    screen.c summary.c view.c widgets.c) \
    ui/export/sites.c ui/report/ranking.c ui/report/wording.c)

$(BUILD)/bin/isogc-top: $(call objects,ui/top/main.c ui/top/dashboard.c ui/top/terminal.c) \
    $(TOP_OBJECTS) $(TOOLS)
	$(LINK_TOOL) -lncursesw -ltinfo -lm

# The unit tests feed in hostile numbers, so they run under the sanitizers.
TOP_TESTS := $(BUILD)/tests/top
TOP_SANITIZE := -O1 -fsanitize=address,undefined,float-cast-overflow -fno-sanitize-recover=all
UNIT_TESTS += $(addprefix $(TOP_TESTS)/test_,canvas model replay screen view)

$(TOP_TESTS)/obj/%.o: %.c
	@mkdir -p $(@D)
	$(CC) $(BASE_FLAGS) -Wall $(CPPFLAGS) $(CFLAGS) $(TOP_SANITIZE) -MMD -MP -c $< -o $@

$(TOP_TESTS)/test_%: $(TOP_TESTS)/obj/tests/unit/top/test_%.o \
    $(TOP_OBJECTS:$(BUILD)/obj/%=$(TOP_TESTS)/obj/%) $(TOOLS)
	$(LINK_TOOL) $(TOP_SANITIZE) -no-pie -lcmocka -lm
