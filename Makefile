# `make help` lists the targets. Everything is built into $(BUILD).
VERSION := 0.1.0
BUILD ?= build
CLANG ?= clang
LLVM_STRIP ?= llvm-strip
BPFTOOL ?= $(or $(shell command -v bpftool),/usr/sbin/bpftool)
PROTOC_C ?= protoc-c
PYTHON ?= /usr/bin/python3
CFLAGS ?= -O2 -g -fstack-protector-strong -D_FORTIFY_SOURCE=2
LDFLAGS ?= -Wl,-z,relro,-z,now
Q := $(if $(filter 1,$(V)),,@)
say = $(if $(Q),@printf '  %-7s %s\n' $(1) $(2))

# At each start the loader searches them in this order for every symbol, so those with most are first.
LIBRARIES := libcrypto ldns libsystemd libevent_core libbpf libsodium libzstd libprotobuf-c yaml-0.1 \
	jansson libcap libseccomp zlib
# These are slow to load, so the command does not link them.
EXPORT_LIBRARIES := libcurl libevent_extra
DIFF_LIBRARIES := libgit2
# Debian 12 packages llhttp as sources, and later releases as a library.
LLHTTP_SOURCES := $(wildcard $(SYSROOT)/usr/share/llhttp/*.c)
LLHTTP_FLAGS := $(if $(LLHTTP_SOURCES),-isystem $(SYSROOT)/usr/share/include/llhttp -DLLHTTP_STRICT_MODE=1)
GATEWAY_LIBRARIES := libssl libnghttp2 $(if $(LLHTTP_SOURCES),,libllhttp)
TOP_LIBRARIES := ncursesw
CONSOLE_LIBRARIES := sqlite3
WARNINGS := -Wall -Wextra -Werror
OWN_FLAGS = -std=gnu11 -D_GNU_SOURCE -DBAILIFF_VERSION='"$(VERSION)"' $(WARNINGS) -Wshadow \
	-Wmissing-prototypes -Iagent -iquote . -isystem $(BUILD)/gen $(LLHTTP_FLAGS) $(CPPFLAGS)
link_flags = -Wl,--as-needed $(shell pkg-config --libs $(1)) -pthread
LDLIBS = $(call link_flags,$(LIBRARIES) $(EXPORT_LIBRARIES) $(DIFF_LIBRARIES) $(TOP_LIBRARIES) \
	$(GATEWAY_LIBRARIES) $(CONSOLE_LIBRARIES))
# The machine that $(CC) builds for, as in aarch64.
MACHINE := $(firstword $(subst -, ,$(shell $(CC) -dumpmachine)))
ARCH := $(subst x86_64,x86,$(subst aarch64,arm64,$(MACHINE)))
MULTIARCH := $(or $(shell $(CC) -print-multiarch 2>/dev/null),$(MACHINE)-linux-gnu)
BPF_FLAGS = -target bpf -mcpu=v3 -std=gnu11 -O2 -g $(WARNINGS) -Wno-unused-parameter \
	-D__TARGET_ARCH_$(ARCH) -iquote . $(SYSROOT:%=--sysroot=%) -idirafter $(SYSROOT)/usr/include/$(MULTIARCH) \
	"-fdebug-prefix-map=$(CURDIR)=."

SOURCES := $(wildcard agent/*/*.c agent/*/*/*.c)
# The one that declares the kernel's functions must be linked first.
BPF_SOURCES := bpf/core/sandboxes.bpf.c \
	$(filter-out bpf/core/sandboxes.bpf.c bpf/host/%,$(wildcard bpf/*/*.bpf.c))
SKELETONS := $(patsubst %,$(BUILD)/gen/%.skel.h,casting probing preemption)
PROTOS := $(patsubst schemas/%.proto,$(BUILD)/gen/%.pb-c.c,$(wildcard schemas/*.proto))
POLICIES := $(sort $(wildcard policies/*.yaml))
CONSOLE_FOLDERS := agent/reports/console/pages agent/reports/console/sign-in
CONSOLE_FILES := $(sort $(wildcard $(foreach kind,html css js svg,$(CONSOLE_FOLDERS:%=%/*.$(kind)))))
GENERATED := $(PROTOS) $(BUILD)/gen/shipped.inc $(BUILD)/gen/console.inc
objects = $(patsubst %.c,$(BUILD)/$(1)/%.o,$(SOURCES) $(notdir $(PROTOS)) \
	$(addprefix llhttp/,$(notdir $(LLHTTP_SOURCES))))

.PHONY: all clean help
.SECONDARY:
.DELETE_ON_ERROR:

HELPER_PROGRAMS := $(addprefix $(BUILD)/bailiff-,export diff top launcher gateway console)
all: $(BUILD)/bailiff $(HELPER_PROGRAMS) ## Build build/bailiff, and the programs that it runs

$(BUILD)/obj/agent.a: $(call objects,obj)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

# Every library needs symbols of libc's, which the loader would otherwise search last.
$(BUILD)/bailiff: $(BUILD)/obj/agent/main.o $(BUILD)/obj/agent.a
	$(call say,LINK,$@)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -Wl,--build-id -o $@ $^ -lc $(call link_flags,$(LIBRARIES))

# The agent serves only its own build, so a program that talks to it takes its id.
define link_as_bailiff
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -o $@ $(filter %.o %.a,$^) $(LDLIBS) \
		-Wl,--build-id=0x$$(readelf -n $(BUILD)/bailiff | sed -n 's/.*Build ID: //p')
endef

$(HELPER_PROGRAMS): $(BUILD)/bailiff-%: $(BUILD)/obj/agent/%_main.o \
		$(BUILD)/obj/agent.a $(BUILD)/bailiff
	$(link_as_bailiff)

# $(1) is a folder under $(BUILD); $(2) is the compiler and its flags.
define flavour
$$(BUILD)/$(1)/%.o: %.c | $$(GENERATED)
	$$(call say,CC,$$@)
	$$(Q)mkdir -p $$(@D)
	$$(Q)$(2) $$(OWN_FLAGS) -MD -MP -c -o $$@ $$<
$$(BUILD)/$(1)/%.pb-c.o: $$(BUILD)/gen/%.pb-c.c | $$(GENERATED)
	$$(Q)mkdir -p $$(@D)
	$$(Q)$(2) -I$$(BUILD)/gen -MD -MP -c -o $$@ $$<
$$(BUILD)/$(1)/llhttp/%.o: $$(SYSROOT)/usr/share/llhttp/%.c
	$$(Q)mkdir -p $$(@D)
	$$(Q)$(2) $$(LLHTTP_FLAGS) -MD -MP -c -o $$@ $$<
$$(BUILD)/$(1)/agent/kernel/object.o $$(BUILD)/$(1)/agent/kernel/preemption.o: $$(SKELETONS)
$$(BUILD)/$(1)/agent/reports/evidence/embedded.o: schemas/controls.json \
	$(wildcard agent/reports/evidence/*.css agent/reports/evidence/*.json)
endef
$(eval $(call flavour,obj,$$(CC) $$(CFLAGS)))

$(BUILD)/gen/%.pb-c.c $(BUILD)/gen/%.pb-c.h: schemas/%.proto
	$(call say,PROTO,$<)
	$(Q)mkdir -p $(@D)
	$(Q)$(PROTOC_C) -Ischemas --c_out=$(@D) $<

# Writes a row of { name, text } for each of the files $(1). $(2) gives the name of $$file.
define text_rows
	$(Q)mkdir -p $(@D)
	$(Q)for file in $(1); do \
		printf '{ "%s", ""\n' "$(2)"; \
		od -An -v -to1 $$file | sed 's/ /\\/g; s/.*/"&"/'; \
		echo '},'; \
	done > $@
endef

$(BUILD)/gen/shipped.inc: $(POLICIES) policies
	$(call text_rows,$(POLICIES),$$(basename $$file .yaml))

$(BUILD)/gen/console.inc: $(CONSOLE_FILES) $(CONSOLE_FOLDERS)
	$(call text_rows,$(CONSOLE_FILES),$${file##*/console/})

# $(1) names an object of BPF programs, $(2) is its sources, and $(3) is a flag.
define programs
$$(BUILD)/bpf/$(1)/%.o: bpf/%.c
	$$(call say,BPF,$$@)
	$$(Q)mkdir -p $$(@D)
	$$(Q)$$(CLANG) $$(BPF_FLAGS) $(3) -MMD -MP -c -o $$@ $$<
	$$(Q)$$(LLVM_STRIP) -g $$@
$$(BUILD)/gen/$(1).skel.h: $(2:bpf/%.c=$(BUILD)/bpf/$(1)/%.o)
	$$(call say,SKEL,$$@)
	$$(Q)mkdir -p $$(@D)
	$$(Q)$$(BPFTOOL) gen object $$(BUILD)/bpf/$(1).o $$^
	$$(Q)$$(BPFTOOL) gen skeleton $$(BUILD)/bpf/$(1).o name $(1) > $$@
endef
# The hooks are built for kernels with and without bpf_rdonly_cast().
$(eval $(call programs,casting,$(BPF_SOURCES),-DWITH_CASTS))
$(eval $(call programs,probing,$(BPF_SOURCES)))
$(eval $(call programs,preemption,bpf/host/preemption.bpf.c))

include tests/tests.mk $(wildcard tests/*/*.mk packaging/*.mk)

clean: ## Remove what was built
	rm -rf $(BUILD)

help: ## Show this list
	@sed -n 's/^\([a-z0-9-]*\):.*## \(.*\)/\1\t\2/p' $(filter-out %.d,$(MAKEFILE_LIST)) | expand -t 14

-include $(shell find $(BUILD) -type f -name '*.d' 2>/dev/null)
