# Many sandboxes, and long floods. Included by the Makefile.
LIVE ?= 1000
WAVES ?= 5
FLOOD ?= 100000

.PHONY: stress

$(BUILD)/stress/churn: $(BUILD)/obj/tests/stress/churn.o $(BUILD)/obj/agent.a $(BUILD)/bailiff
	$(link_as_bailiff)

stress: all $(BUILD)/stress/churn $(BUILD)/e2e/flood ## WAVES of LIVE sandboxes, and a FLOOD of denials, in a guest
	$(Q)$(GUEST) suite --results $(RESULTS)/stress --kernel $(or $(KERNEL),6.12) --timeout 14400 \
		--silence 3600 -- tests/stress -s --live=$(LIVE) --waves=$(WAVES) --flood=$(FLOOD) $(ARGS)
