PACKAGES += zlib1g-dev
TOOLS_LIBS += -lz

$(BUILD)/bin/isogc: $(call objects,$(addprefix ui/export/,command.c events.c filter.c formats.c \
    gclog.c output.c perfetto.c pprof.c rows.c selection.c sites.c))

TEST_PACKAGES += jq golang-go time
