# The installed product, in a guest that has systemd as process 1. Included by the Makefile.
# ARGS go to pytest, and APPEND to the kernel.
CLONE := $(BUILD)/clone
in_system = $(GUEST) run --kernel $(or $(KERNEL),6.12) --timeout 3000 --out $(RESULTS)/system \
	--append "$(or $(APPEND),preempt=full) GUEST_INIT=tests/system/boot.sh" -- \
	env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1 DEB="$(abspath $(DEB_FILE))" $(2) /usr/bin/python3 -m pytest -v \
	--durations=10 --tb=short --junitxml=/out/$@.xml $(1) $(ARGS)
DEB_FILE = $(BUILD)/bailiff_$(VERSION)-$(DEB_REVISION)_$(shell dpkg --print-architecture).deb

.PHONY: system-packages test-packages test-engines

system-packages:
	$(Q)scripts/packages.sh build demo guest test deb system

# The clone is another build, so its package also serves as the upgrade.
test-packages: system-packages deb ## lintian; then the .deb and a clone's `make install`, in a guest
	$(Q)lintian --fail-on error $(DEB_FILE)
	$(Q)[ -d $(CLONE) ] || git clone -q "file://$(CURDIR)" $(CLONE)
	$(Q)git -C $(CLONE) fetch -q origin HEAD && git -C $(CLONE) checkout -q --detach FETCH_HEAD
	$(Q)$(MAKE) --no-print-directory -C $(CLONE) deb BUILD=build DEB_REVISION=$(DEB_REVISION)+next
	$(Q)$(call in_system,tests/system/test_packages.py,CLONE="$(abspath $(CLONE))")

test-engines: system-packages deb ## systemd, Podman, Docker and containerd, in a guest
	$(Q)engines=$$($(PYTHON) -m tests.guest.engines) && \
		$(call in_system,tests/system/test_systemd.py tests/system/test_engines.py,ENGINES=$$engines)
