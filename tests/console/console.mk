# The console's pages: their linters, and their tests in a browser. Included by the Makefile.
REAL_LOG := $(BUILD)/real-log

.PHONY: test-console lint-console
test-console: all ## The console in Chromium, on a log of real runs (PICTURE=docs/console.png renews that)
	$(Q)scripts/packages.sh demo guest test console
	@# The first page is about the last hour, so an old log will not do.
	$(Q)test -n "$$(find $(REAL_LOG)/state -maxdepth 0 -mmin -30 2>/dev/null)" || { rm -rf $(REAL_LOG) && \
		$(GUEST) run --out $(REAL_LOG) -- python3 tests/e2e/real_log.py /out; }
	$(Q)BAILIFF=$(BUILD)/bailiff REAL_LOG=$(REAL_LOG) SHOTS=$(BUILD)/console PICTURE=$(PICTURE) \
		$(PYTHON) -m pytest -v --tb=short tests/console $(ARGS)

lint: lint-console
# Debian's own build of Node.js looks in that folder, and no other does.
lint-console:
	$(Q)NODE_PATH=/usr/share/nodejs eslint --no-eslintrc -c tests/console/eslintrc.yaml agent/reports/console
	$(Q)tsc -p tests/console
