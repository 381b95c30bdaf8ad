# The tarball that needs none of the host's libraries. Included by the Makefile.
DIST_NAME := bailiff-$(VERSION)-$(MACHINE)
DIST_FILE := $(BUILD)/$(DIST_NAME).tar.gz
# Only the unit and the manual's pages name this. The programs run from anywhere.
DIST_PREFIX := /opt/bailiff

$(BUILD)/launchers/%: packaging/dist/launcher.c
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) $(CFLAGS) $(LDFLAGS) -D_GNU_SOURCE $(WARNINGS) -static-pie -s -o $@ $< \
		$(if $(filter bailiff-%,$*),-DHELPER='"$*"')

.PHONY: dist test-dist

dist: all $(addprefix $(BUILD)/launchers/,bailiff bailiff-export bailiff-diff bailiff-top bailiff-gateway bailiff-console) ## Build a tarball that brings its own libraries
	$(Q)rm -rf $(BUILD)/dist
	$(Q)umask 022 && $(MAKE) --no-print-directory install DESTDIR=$(BUILD)/dist PREFIX=$(DIST_PREFIX)
	$(Q)mv $(BUILD)/dist$(DIST_PREFIX) $(BUILD)/dist/$(DIST_NAME)
	$(Q)umask 022 && install -m 644 packaging/agent.yaml $(BUILD)/dist/$(DIST_NAME)/share/bailiff && \
		packaging/dist/build.sh $(BUILD)/dist/$(DIST_NAME) $(BUILD)/launchers $(DIST_FILE)
	$(call say,TAR,$(DIST_FILE))

test-dist: dist $(BUILD)/tools ## The tarball in a root of Debian 11, and in one with no libraries, in a guest
	$(Q)scripts/packages.sh build demo guest test
	$(Q)root=$$($(PYTHON) -m tests.guest.debian11) && \
		$(GUEST) run --kernel $(or $(KERNEL),6.12) --timeout 1500 -- env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 \
		TARBALL="$(abspath $(DIST_FILE))" DEBIAN11="$$root" /usr/bin/python3 -m pytest -v --tb=short \
		tests/dist $(ARGS)
