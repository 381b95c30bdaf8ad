# The Helm chart on a one-node cluster, whose programs are conda-forge's. Included by the Makefile.
KUBERNETES := $(or $(XDG_CACHE_HOME),$(HOME)/.cache)/bailiff/kubernetes

$(KUBERNETES)/bin/kubelet:
	$(Q)micromamba create -y -p $(KUBERNETES) --override-channels -c conda-forge kubernetes-server \
		kubernetes-node kubernetes-helm etcd coredns cni-plugins

# A counting guest's clock follows its instructions, so the cluster's own time limits hold however
# slow the emulation is. The second image is another build, for the upgrade.
.PHONY: test-kubernetes
test-kubernetes: system-packages $(KUBERNETES)/bin/kubelet ## Install the chart on a cluster in a guest
	$(Q)tests/kubernetes/images.sh $(BUILD)/kubernetes
	$(Q)$(MAKE) --no-print-directory image BUILD=$(BUILD)/next VERSION=$(VERSION)+next \
		IMAGE=registry.test/bailiff:2 IMAGE_FILE=$(BUILD)/kubernetes/bailiff-2.tar
	$(Q)$(MAKE) --no-print-directory image \
		IMAGE=registry.test/bailiff:1 IMAGE_FILE=$(BUILD)/kubernetes/bailiff-1.tar
	$(Q)root=$$($(PYTHON) -m tests.guest.unstable) && engines=$$($(PYTHON) -m tests.guest.engines) && \
		$(call in_system,-o pythonpath='tests/e2e tests/system' tests/kubernetes, \
			KUBERNETES=$(KUBERNETES) IMAGES="$(abspath $(BUILD)/kubernetes)" OLD_ENGINES=$$engines, \
			GUEST_ROOT=$$root,--count --cpu max$(COMMA)-cx16)
COMMA := ,
