# The builds that test_upgrade.py upgrades from and to.
FIRST_RELEASE := 8e71e65

# Without that commit there is no such build, and its tests are skipped. Only the program stays,
# since the Makefile would take that build's lists of dependencies for its own.
$(BUILD)/released/bailiff:
	$(Q)git cat-file -e '$(FIRST_RELEASE)^{commit}' 2>/dev/null || exit 0; \
		source=$$(mktemp -d) && trap 'rm -rf "$$source"' EXIT && \
		git archive $(FIRST_RELEASE) | tar -x -C "$$source" && \
		$(MAKE) -s -C "$$source" BUILD=build CFLAGS=-O2 WARNINGS= && \
		install -D "$$source/build/bailiff" $@

RESHAPED_HEADERS := $(addprefix $(BUILD)/reshaped/,$(wildcard bpf/include/*.h))
$(BUILD)/reshaped/bpf/include/%.h: bpf/include/%.h tests/e2e/reshape.sed
	$(Q)mkdir -p $(@D)
	$(Q)sed -f tests/e2e/reshape.sed $< > $@

# The same sources, which find those headers first.
$(BUILD)/reshaped/bailiff: $(BUILD)/bailiff $(RESHAPED_HEADERS)
	$(Q)$(MAKE) -s BUILD=$(@D)/build CFLAGS=-O2 CC='$(CC) -iquote $(@D)' \
		CLANG='$(CLANG) -iquote $(@D)' $(@D)/build/bailiff
	$(Q)cp $(@D)/build/bailiff $@

# Each takes as long as the main build, so a run of a few other tests does without them.
ifneq ($(if $(findstring .py,$(ARGS)),$(findstring test_upgrade,$(ARGS)),all),)
test-guest test-fmod test-slow: $(BUILD)/released/bailiff
# ARGS may ask for the slow tests.
test-slow $(if $(ARGS),test-guest test-fmod): $(BUILD)/reshaped/bailiff
endif
