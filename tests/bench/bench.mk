# The benchmark. Included by the Makefile; README.md here has the method.
BENCH = $(PYTHON) -m tests.bench
BENCH_OPTIONS = --build $(BUILD) $(ROWS:%=--rows %) $(ENFORCERS:%=--enforcers %)
BENCH_PROGRAMS := $(BUILD)/bench/work $(BUILD)/bench/crowd

.PHONY: bench bench-host bench-native bench-intake bench-gateway bench-docs

$(BUILD)/bench/work: tests/bench/work.c
	$(call say,CC,$@)
	$(Q)mkdir -p $(@D)
	$(Q)$(CC) -O2 -D_GNU_SOURCE $(WARNINGS) -o $@ $<

$(BUILD)/bench/%: $(BUILD)/obj/tests/bench/%.o $(BUILD)/obj/agent.a $(BUILD)/bailiff
	$(link_as_bailiff)

bench: all $(BENCH_PROGRAMS) ## Count instructions beside the peers, in a guest (ROWS=open,deny ENFORCERS=bailiff narrow it)
	$(Q)scripts/packages.sh demo guest bench
	$(Q)$(BENCH) guest $(BENCH_OPTIONS) $(KERNEL:%=--kernel %)
	$(if $(ROWS)$(ENFORCERS),,$(Q)$(MAKE) -j1 --no-print-directory bench-samples bench-native bench-gateway)

bench-host: all $(BENCH_PROGRAMS) ## The same in real time on this host, as root
	$(Q)$(BENCH) host $(BENCH_OPTIONS)

bench-native: all $(BUILD)/bench/biglog ## Time the compiler, and the log's readers on 10 million records (or RECORDS)
	$(Q)$(BENCH).native --build $(BUILD) $(RECORDS:%=--records %) $(BASELINE:%=--baseline %)

bench-intake: $(BUILD)/bench/intake ## Count the log worker's instructions for a file use, with valgrind
	$(Q)work=$$(mktemp -d) && trap 'rm -rf "$$work"' EXIT && \
		find /usr/include -type f -printf '%P\n' | sed -n 1,3000p | \
		valgrind --tool=callgrind --callgrind-out-file="$$work/out" \
			--toggle-collect='record_all*' --toggle-collect=compress_closed \
			$< "$$work/state" $(or $(AT_A_TIME),200)

bench-gateway: $(BUILD)/bailiff-gateway $(BUILD)/gateway/give ## As root: time the gateway beside HAProxy and mitmproxy
	$(Q)scripts/packages.sh test gateway
	$(Q)BUILD=$(BUILD) $(BENCH).gateway

bench-docs: ## Put the last results of bench, bench-native and bench-gateway in docs/performance.md
	$(Q)$(BENCH) publish --build $(BUILD)
