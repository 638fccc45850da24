PRODUCTS += $(BUILD)/bin/isogc-top
PACKAGES += libncurses-dev
TEST_PACKAGES += tmux

# All but the terminal and the command line, which the unit tests do without.
TOP_OBJECTS := $(call objects,$(addprefix ui/top/,archive.c canvas.c keys.c list.c live.c model.c \
    panel_cycles.c panel_log.c panel_memory.c panel_pauses.c panel_time.c player.c replay.c \
    screen.c view.c widgets.c) ui/export/sites.c ui/report/ranking.c ui/report/wording.c)

$(BUILD)/bin/isogc-top: $(call objects,ui/top/main.c ui/top/dashboard.c ui/top/terminal.c) \
    $(TOP_OBJECTS) $(TOOLS)
	$(LINK_TOOL) -lncursesw -ltinfo -lm
