# Installation and the Debian package. Included by the Makefile.
PREFIX ?= /usr/local
BINDIR ?= $(PREFIX)/bin
DATADIR ?= $(PREFIX)/share
MANDIR ?= $(DATADIR)/man
UNITDIR ?= $(PREFIX)/lib/systemd/system
USERSDIR ?= $(PREFIX)/lib/sysusers.d
BASHDIR ?= $(DATADIR)/bash-completion/completions
ZSHDIR ?= $(DATADIR)/zsh/site-functions
DEB_REVISION ?= 1

# The command looks for its other programs here, relative to itself.
HELPERS = $(BINDIR)/../libexec/bailiff
# The program reads its settings here, whatever the prefix.
SETTINGS = $(DESTDIR)/etc/bailiff
# SOURCE:DESTINATION. The first kind has its @WORDS@ filled in.
FILLED = packaging/bailiff.service.in:$(UNITDIR)/bailiff.service \
	packaging/man/bailiff.8:$(MANDIR)/man8/bailiff.8 \
	packaging/man/bailiff-policy.5:$(MANDIR)/man5/bailiff-policy.5 \
	packaging/completion/bailiff.bash:$(BASHDIR)/bailiff \
	packaging/completion/bailiff.zsh:$(ZSHDIR)/_bailiff
COPIED = packaging/bailiff.sysusers:$(USERSDIR)/bailiff.conf \
	schemas/policy.schema.json:$(DATADIR)/bailiff/policy.schema.json \
	packaging/prometheus/alerts.yml:$(DATADIR)/bailiff/alerts.yml \
	packaging/opentelemetry/collector.yaml:$(DATADIR)/bailiff/collector.yaml \
	packaging/ci/action/action.yml:$(DATADIR)/bailiff/action/action.yml \
	$(foreach part,common.sh github-hook.sh summary.jq,packaging/ci/$(part):$(HELPERS)/ci/$(part)) \
	$(foreach page,README.md CHANGELOG.md $(wildcard docs/*.* docs/examples/*.*),$(page):$(DATADIR)/doc/bailiff/$(page))
FILL = sed 's|@BINDIR@|$(BINDIR)|g; s|@DATADIR@|$(DATADIR)|g; s|@VERSION@|$(VERSION)|g; \
	s|@POLICIES@|$(basename $(notdir $(POLICIES)))|g'

.PHONY: install uninstall deb

install: all ## Install under PREFIX (/usr/local), within DESTDIR if that is set
	$(call say,INSTALL,"$(DESTDIR)$(PREFIX)")
	$(Q)install -D -m 755 $(BUILD)/bailiff "$(DESTDIR)$(BINDIR)/bailiff"
	$(Q)install -D -m 755 $(BUILD)/bailiff-export "$(DESTDIR)$(HELPERS)/bailiff-export"
	$(Q)install -D -m 755 $(BUILD)/bailiff-launcher "$(DESTDIR)$(HELPERS)/bailiff-launcher"
	$(Q)ln -sf bailiff "$(DESTDIR)$(BINDIR)/bailiff-oci-runtime"
	$(Q)install -D -m 755 $(BUILD)/bailiff-diff "$(DESTDIR)$(HELPERS)/bailiff-diff"
	$(Q)install -D -m 755 $(BUILD)/bailiff-top "$(DESTDIR)$(HELPERS)/bailiff-top"
	$(Q)install -D -m 755 $(BUILD)/bailiff-gateway "$(DESTDIR)$(HELPERS)/bailiff-gateway"
	$(Q)install -D -m 755 $(BUILD)/bailiff-console "$(DESTDIR)$(HELPERS)/bailiff-console"
	$(Q)install -D -m 755 -t "$(DESTDIR)$(HELPERS)/ci" \
		$(addprefix packaging/ci/,gitlab-executor github-runner github-step)
	$(Q)install -d "$(DESTDIR)$(HELPERS)/runtimes"
	$(Q)ln -sfr "$(DESTDIR)$(BINDIR)/bailiff" "$(DESTDIR)$(HELPERS)/runtimes/runc"
	$(Q)set -e; for pair in $(FILLED); do \
		text=$$($(FILL) $${pair%%:*}); \
		printf '%s\n' "$$text" | install -D -m 644 /dev/stdin "$(DESTDIR)$${pair#*:}"; \
	done
	$(Q)set -e; for pair in $(COPIED); do install -D -m 644 $${pair%%:*} "$(DESTDIR)$${pair#*:}"; done
	$(Q)ln -sf bailiff.8 "$(DESTDIR)$(MANDIR)/man8/bailiff-oci-runtime.8"
	$(Q)if [ -e "$(SETTINGS)/agent.yaml" ] || [ -L "$(SETTINGS)/agent.yaml" ]; then :; \
	elif [ -z "$(DESTDIR)" ] && [ "$$(id -u)" != 0 ]; then \
		echo "Only root can write $(SETTINGS)/agent.yaml, so it is left out. It is optional."; \
	else \
		install -D -m 644 packaging/agent.yaml "$(SETTINGS)/agent.yaml" && \
		install -d "$(SETTINGS)/policies"; \
	fi
	$(Q)if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ] && command -v systemd-sysusers >/dev/null; then \
		systemd-sysusers "$(USERSDIR)/bailiff.conf" && \
		chown root:bailiff "$(HELPERS)/bailiff-launcher" && \
		chmod 4750 "$(HELPERS)/bailiff-launcher"; \
	fi
	$(Q)[ -n "$(DESTDIR)" ] || echo "To start or upgrade the agent: systemctl daemon-reload;" \
		"systemctl enable bailiff; systemctl restart bailiff"

uninstall: ## Remove what `make install` put there, but for the settings
	$(Q)set -e; if [ -z "$(DESTDIR)" ] && [ "$$(id -u)" = 0 ] && [ -x "$(BINDIR)/bailiff" ]; then \
		if systemctl cat bailiff.service 2>/dev/null | grep -qxF 'ExecStart=$(BINDIR)/bailiff agent'; then \
			systemctl disable --now bailiff.service; \
		fi; \
		packaging/retire.sh "$(BINDIR)/bailiff"; \
	fi
	$(Q)set -e; for pair in $(FILLED) $(COPIED) :$(BINDIR)/bailiff :$(BINDIR)/bailiff-oci-runtime \
		:$(MANDIR)/man8/bailiff-oci-runtime.8; do rm -f "$(DESTDIR)$${pair#*:}"; done
	$(Q)rm -rf "$(DESTDIR)$(HELPERS)" "$(DESTDIR)$(DATADIR)/bailiff" "$(DESTDIR)$(DATADIR)/doc/bailiff"

deb: all ## Build a Debian package into build/
	$(Q)rm -rf $(BUILD)/deb
	$(Q)umask 022 && $(MAKE) --no-print-directory install DESTDIR=$(BUILD)/deb/debian/bailiff \
		PREFIX=/usr ZSHDIR=/usr/share/zsh/vendor-completions \
		UNITDIR=$(or $(shell pkg-config --variable=systemdsystemunitdir systemd),/usr/lib/systemd/system)
	$(Q)packaging/debian/build.sh $(BUILD)/deb $(VERSION)-$(DEB_REVISION) $(BUILD)
