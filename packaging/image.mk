# The image that the Helm chart runs: the tarball's tree, the node's scripts, and BusyBox for a
# shell. Included by the Makefile.
IMAGE ?= registry.example.com/bailiff:$(VERSION)
IMAGE_FILE = $(BUILD)/$(DIST_NAME).oci.tar
IMAGE_ROOT = $(BUILD)/image
IMAGE_NOTICES = $(IMAGE_ROOT)/opt/bailiff/share/doc/bailiff/libraries

.PHONY: image

image: dist ## Build an OCI image for Kubernetes, named IMAGE, with no container engine
	$(Q)scripts/packages.sh image
	$(Q)rm -rf $(IMAGE_ROOT)
	$(Q)install -d $(addprefix $(IMAGE_ROOT)/,bin opt tmp)
	$(Q)cp -a $(BUILD)/dist/$(DIST_NAME) $(IMAGE_ROOT)/opt/bailiff
	$(Q)install -D -t $(IMAGE_ROOT)/opt/bailiff/node packaging/image/*.sh
	$(Q)install /bin/busybox $(IMAGE_ROOT)/bin
	$(Q)for name in $$(/bin/busybox --list | grep -vx busybox); do ln -s busybox "$(IMAGE_ROOT)/bin/$$name"; done
	$(Q)install -m 644 /usr/share/doc/busybox-static/copyright $(IMAGE_NOTICES)/busybox-static.copyright
	$(Q)dpkg-query --show --showformat '$${Package} $${source:Package} $${source:Version}\n' \
		busybox-static >>$(IMAGE_NOTICES)/SOURCES
	$(Q)$(PYTHON) packaging/image/oci.py $(IMAGE_ROOT) $(IMAGE) $(subst x86,amd64,$(ARCH)) \
		$(IMAGE_FILE) /opt/bailiff/bin/bailiff
	$(call say,IMAGE,$(IMAGE_FILE))
