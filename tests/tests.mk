# Tests, fuzzers and linters. Included by the Makefile.
SANITIZE := -O1 -g -fno-omit-frame-pointer -fsanitize=address,undefined -fno-sanitize-recover=all
$(eval $(call flavour,san,$$(CLANG) $$(SANITIZE) -fsanitize=fuzzer-no-link))

UNIT_TESTS := $(patsubst tests/unit/%.c,$(BUILD)/unit/%,$(wildcard tests/unit/test_*.c))
UNIT_SUPPORT := $(filter-out tests/unit/test_%,$(wildcard tests/unit/*.c))
FUZZERS := $(patsubst tests/fuzz/%.c,$(BUILD)/fuzz/%,$(wildcard tests/fuzz/*.c))

$(BUILD)/san/agent.a: $(call objects,san)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/san/support.a: $(UNIT_SUPPORT:%.c=$(BUILD)/san/%.o)
	$(Q)rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/unit/%: $(BUILD)/san/tests/unit/%.o $(BUILD)/san/support.a $(BUILD)/san/agent.a
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(SANITIZE) -o $@ $^ $(LDLIBS) -lcmocka

$(BUILD)/fuzz/%: $(BUILD)/san/tests/fuzz/%.o $(BUILD)/san/agent.a
	$(call say,LINK,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(SANITIZE) -fsanitize=fuzzer -o $@ $^ $(LDLIBS)

# Programs that the guest tests run. One whose name ends in 32 is a bare 32-bit one.
GUEST_PROGRAMS := $(patsubst tests/e2e/%.c,$(BUILD)/e2e/%, \
	$(filter-out %.bpf.c,$(wildcard tests/e2e/*.c)))
FOR_32_BITS := $(if $(filter arm64,$(ARCH)),--target=armv7-linux-gnueabi,-m32)
$(BUILD)/e2e/%: tests/e2e/%.c tests/e2e/call32.h
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -O1 -D_GNU_SOURCE $(WARNINGS) -o $@ $< \
		$(if $(filter %32,$*),$(FOR_32_BITS) -nostdlib -static -fno-pie -fno-stack-protector,-pthread)

GUEST_PROGRAMS += $(BUILD)/e2e/rewrite.o
$(BUILD)/e2e/%.o: tests/e2e/%.bpf.c
	$(call say,BPF,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CLANG) $(BPF_FLAGS) -c -o $@ $<

# nginx, Prometheus, and OpenTelemetry's own classes for the tests' collector.
$(BUILD)/tools: tests/guest/tools.py
	$(Q)$(PYTHON) -m tests.guest.tools $@ && touch $@
GUEST_PROGRAMS += $(BUILD)/e2e/resolve_musl
$(BUILD)/e2e/%_musl: tests/e2e/%.c
	$(Q)mkdir -p $(@D)
	$(Q)musl-gcc -static $(WARNINGS) -o $@ $<

RESULTS := $(BUILD)/results
GUEST := $(PYTHON) -m tests.guest
C_FILES = $(wildcard agent/*.c agent/*/*.[ch] agent/*/*/*.[ch] bpf/*/*.[ch] tests/*/*.[ch]) \
	packaging/dist/launcher.c vmlinux.h
SHELL_FILES = $(wildcard .ci/run scripts/*.sh demo/*.sh packaging/completion/*.bash packaging/ci/*.sh) \
	$(shell grep -rlE '^\#!/bin/(ba)?sh' tests packaging)

.PHONY: demo test test-unit test-cli test-guest test-fmod test-launcher test-slow fuzz lint

demo: ## Run a small eval under bailiff, here or in a guest
	$(Q)scripts/packages.sh build demo
	$(Q)$(MAKE) --no-print-directory -j$(shell nproc) all
	$(Q)BAILIFF="$(abspath $(BUILD)/bailiff)" PYTHON=$(PYTHON) demo/start.sh

# The parts run on after a failure, so that the tally is of them all.
test: ## Run the unit, command and guest tests, the last dealt out among the kernels
	$(Q)scripts/packages.sh build demo guest test
	$(Q)$(MAKE) --no-print-directory -j$(shell nproc) all $(UNIT_TESTS) $(FUZZERS) \
		$(GUEST_PROGRAMS) $(GATEWAY_PROGRAMS) $(BUILD)/released/bailiff
	$(Q)rm -rf $(RESULTS)
	$(Q)$(MAKE) --no-print-directory -k -j2 -O test-launcher test-unit test-cli test-gateway; status=$$?; \
		$(MAKE) --no-print-directory test-guest SPREAD=1 || status=1; \
		$(GUEST) tally $(RESULTS) && exit $$status

test-unit: $(UNIT_TESTS) $(FUZZERS) ## Unit tests and the fuzzers' corpora, under ASan and UBSan
	$(Q)mkdir -p $(RESULTS)
	$(Q)BUILD=$(BUILD) $(PYTHON) -m pytest -q --junitxml=$(RESULTS)/native.xml tests/native

test-cli: all $(BUILD)/tools ## The commands that need no root
	$(Q)BAILIFF=$(BUILD)/bailiff $(PYTHON) -m pytest -q --junitxml=$(RESULTS)/cli.xml tests/cli

test-launcher: ## The guest launcher itself
	$(Q)$(PYTHON) -m pytest -q --junitxml=$(RESULTS)/launcher.xml tests/launcher

test-guest: all $(GUEST_PROGRAMS) $(BUILD)/tools ## Every guest test on each kernel (KERNEL=6.1 or ARGS='tests/e2e -k x' narrow it)
	@# Collecting here leaves the tests compiled, which takes a guest far longer.
	$(Q)$(PYTHON) -m pytest -qq --collect-only tests/e2e >/dev/null
	$(Q)$(GUEST) suite --results $(RESULTS) $(KERNEL:%=--kernel %) $(SPREAD:1=--spread) $(if $(ARGS),-- $(ARGS))

test-fmod: all $(GUEST_PROGRAMS) $(BUILD)/tools ## The guest tests on kernels booted without the BPF module
	$(Q)$(PYTHON) -m pytest -qq --collect-only tests/e2e >/dev/null
	$(Q)$(GUEST) suite --fmod-ret --results $(RESULTS)/fmod $(KERNEL:%=--kernel %) $(if $(ARGS),-- $(ARGS))

test-slow: all $(GUEST_PROGRAMS) $(BUILD)/tools ## The guest tests that take minutes each (ARGS='-k x' narrows them)
	$(Q)scripts/packages.sh build demo guest test slow
	$(Q)$(GUEST) suite --results $(RESULTS)/slow --kernel $(or $(KERNEL),6.12) --timeout 14400 \
		--silence 3600 -- -m slow $(ARGS)

fuzz: $(FUZZERS:$(BUILD)/fuzz/%=fuzz-%) ## Run each fuzzer, or one with fuzz-NAME (-j runs several)

# What a workload, a runtime or another host can feed gets ten minutes, and the rest one.
$(addprefix fuzz-,policy settings log bundle control member oci dns_query dns_answer site gateway): FUZZ_SECONDS ?= 600
fuzz-%: $(BUILD)/fuzz/%
	$(Q)mkdir -p $<.corpus
	$(Q)$(PYTHON) tests/fuzz/spend.py $(or $(FUZZ_SECONDS),60) $< -artifact_prefix=$<- \
		-verbosity=0 -print_funcs=0 -print_final_stats=1 $<.corpus tests/fuzz/corpus/$*

lint: $(patsubst %,$(BUILD)/tidy/%.ok,$(filter %.c,$(C_FILES))) ## Run the linters
	$(Q)clang-format --dry-run --Werror $(C_FILES)
	$(Q)$(PYTHON) scripts/check_includes.py
	$(Q)$(PYTHON) -m flake8
	$(Q)$(PYTHON) -m mypy python/bailiff python/bailiff_verify scripts docs/examples packaging/image tests/guest demo/submission.py demo/server.py \
		demo/grade.py
	$(Q)shellcheck $(SHELL_FILES)

$(BUILD)/tidy/%.ok: % .clang-tidy $(filter %.h,$(C_FILES)) $(GENERATED) $(SKELETONS)
	$(call say,TIDY,$<)
	$(Q)clang-tidy --quiet $< -- $(if $(filter %.bpf.c,$<),$(BPF_FLAGS),$(OWN_FLAGS)) \
		2> >(grep -v 'warnings* generated' >&2)
	$(Q)mkdir -p $(@D) && touch $@
$(BUILD)/tidy/%.ok: SHELL := /bin/bash
