# Fuzzing. A fuzzer is tests/fuzz/NAME_fuzzer.c, and tests/fuzz/NAME_seeds.py makes its seeds.
#   make fuzz-NAME   runs one for FUZZ_SECONDS, and `make fuzz` each in turn; their corpora stay in build/fuzz
#   make test-fuzz   runs each from its seeds alone, FUZZ_RUNS times with a fixed random seed
FUZZ := build/fuzz
FUZZERS := $(patsubst tests/fuzz/%_fuzzer.c,%,$(wildcard tests/fuzz/*_fuzzer.c))
FUZZ_SECONDS ?= 600
FUZZ_RUNS ?= 5000

# Warnings are the ordinary build's business.
# Clang 14 does not define the macro by which our allocators know to give each request a block of its own.
FUZZ_MAKE = $(MAKE) BUILD=$(FUZZ) CC=clang SAN=address,undefined \
  CFLAGS='-w -gline-tables-only -fsanitize=fuzzer-no-link -D__SANITIZE_ADDRESS__'

# An input may fairly ask for terabytes. Refusing all but small blocks keeps runs quick, and tries those paths.
run_fuzzer = $(PYTHON) tests/fuzz/write_seeds.py $(1) $(FUZZ)/$(1) && cd $(FUZZ)/$(1) && \
  ASAN_OPTIONS=allocator_may_return_null=1:max_allocation_size_mb=32:quarantine_size_mb=32 \
  ../tests/fuzz/$(1)_fuzzer -max_len=8192 -timeout=60 -mutate_depth=3 -malloc_limit_mb=2000000000 \
  -print_final_stats=1

$(BUILD)/tests/fuzz/%_fuzzer: $(BUILD)/obj/tests/fuzz/%_fuzzer.o \
    $(call objects,$(addprefix tests/fuzz/,fuzz.c mutate.c trial.c)) $(BUILD)/libserver.a $(BUILD)/libgraphstep.a
	$(call link,-fsanitize=fuzzer $(call wrap,aligned_alloc) $(SERVER_LIBS))

.PHONY: fuzz fuzzers test-fuzz $(FUZZERS:%=fuzz-%)
fuzzers: | $(PYTHON_READY)
	+@$(FUZZ_MAKE) $(FUZZERS:%=$(FUZZ)/tests/fuzz/%_fuzzer)

$(FUZZERS:%=fuzz-%): fuzz-%: fuzzers
	$(call run_fuzzer,$*) -max_total_time=$(FUZZ_SECONDS) corpus seeds

fuzz:
	@for name in $(FUZZERS); do $(MAKE) fuzz-$$name || exit 1; done

test-fuzz: fuzzers
	@for name in $(FUZZERS); do \
	  echo "fuzz $$name"; rm -rf $(FUZZ)/$$name/seeds; \
	  ($(call run_fuzzer,$${name}) -seed=1 -runs=$(FUZZ_RUNS) seeds) 2> $(FUZZ)/$$name.log \
	    || { tail -n 100 $(FUZZ)/$$name.log; exit 1; }; \
	  grep DONE $(FUZZ)/$$name.log; \
	done

# ---- The sweep of allocation failures, which is an ordinary test

wrap = $(patsubst %,-Wl$(comma)--wrap=%,$(1))

$(BUILD)/tests/fuzz/starve: $(call objects,tests/fuzz/starve.c tests/fuzz/trial.c) $(BUILD)/libgraphstep.a
	$(call link,$(call wrap,malloc calloc realloc reallocarray aligned_alloc strdup vasprintf))

.PHONY: test test-starve
test: test-starve
test-starve: $(BUILD)/tests/fuzz/starve | $(PYTHON_READY)
	STARVE=$< $(PYTHON) -m pytest -q tests/fuzz
