# The BPF object becomes a header, and so a part of each program that loads it.

BPF_CC ?= clang
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
BPF_SKELETON := $(BUILD)/generated/isogc.skel.h
BPF_ARCH := $(subst x86_64,x86,$(subst aarch64,arm64,$(shell uname -m)))
GENERATED += $(BPF_SKELETON)
PACKAGES += clang bpftool libbpf-dev
TOOLS_LIBS += -lbpf

$(BUILD)/obj/bpf/isogc.bpf.o: bpf/isogc.bpf.c
	@mkdir -p $(@D)
	$(BPF_CC) -target bpf -ffreestanding -O2 -g -Wall -D__TARGET_ARCH_$(BPF_ARCH) -I. \
	    -I/usr/include/$(shell $(CC) -print-multiarch) -MMD -MP -c $< -o $@

# Linking drops the DWARF and keeps the BTF. The header is not ours to lint.
$(BPF_SKELETON): $(BUILD)/obj/bpf/isogc.bpf.o
	@mkdir -p $(@D)
	$(BPFTOOL) gen object $(<:.o=.linked.o) $<
	(printf '#pragma GCC system_header\n// NOLINTBEGIN\n' && \
	    $(BPFTOOL) gen skeleton $(<:.o=.linked.o) name isogc_bpf && echo '// NOLINTEND') >$@

$(call objects,agent/kernel.c): $(BPF_SKELETON)
