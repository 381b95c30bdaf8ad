# Builds for other systems, and their tests. Included by the Makefile.
# $(1) is a build folder. The tests look in build/, so that is where the guest sees it.
in_port = --timeout 7200 --append preempt=full -- sh -ec 'mount --bind $(1) build; exec "$$@"' sh \
	env PYTEST_DISABLE_PLUGIN_AUTOLOAD=1
port_programs = $(patsubst %,$(1)/e2e/%,dial_ring file_uring dial32 file_call32 rewrite.o)

.PHONY: ports-packages arm64 test-arm64 debian13

ports-packages:
	$(Q)scripts/packages.sh build demo guest ports

arm64: ports-packages ## Cross-build for arm64, into build/arm64
	$(Q)root=$$($(PYTHON) -m tests.guest.roots arm64) && \
		PKG_CONFIG_LIBDIR=$$root/usr/lib/aarch64-linux-gnu/pkgconfig:$$root/usr/share/pkgconfig \
		PKG_CONFIG_SYSROOT_DIR=$$root $(MAKE) --no-print-directory BUILD=$(BUILD)/arm64 SYSROOT=$$root \
		CC="$(CLANG) --target=aarch64-linux-gnu --sysroot=$$root -fuse-ld=lld -Qunused-arguments" \
		all $(call port_programs,$(BUILD)/arm64)

ARM64_TESTS := $(patsubst %,tests/e2e/test_%.py,verifier files exec egress process)

test-arm64: arm64 ## The core tests in an arm64 guest, and the refusal of Linux 6.1 there
	$(Q)root=$$($(PYTHON) -m tests.guest.roots arm64) && \
		$(GUEST) run --kernel arm64-6.1 --root $$root $(call in_port,$(BUILD)/arm64) \
			python3 -m pytest -v --tb=short tests/ports/test_old_arm64.py && \
		$(GUEST) run --kernel arm64-6.12 --root $$root $(call in_port,$(BUILD)/arm64) \
			GUEST_ROOT=$$root python3 -m pytest -v --tb=short -m 'not slow' $(or $(ARGS),$(ARM64_TESTS))

debian13: ports-packages ## As root: build in a root of Debian 13, into build/debian13
	$(Q)root=$$($(PYTHON) -m tests.guest.roots debian13) && \
		unshare --mount sh -ec 'mount --bind . "$$0/mnt"; mount --rbind /dev "$$0/dev"; exec chroot "$$0" "$$@"' \
			$$root make -C /mnt -j$(shell nproc) BUILD=$(BUILD)/debian13 \
			all $(call port_programs,$(BUILD)/debian13)
