# make fuzz                 fuzz each target for FUZZ_SECONDS; FUZZ='request jwt' chooses, -j2 runs two at once
# make fuzz-replay          run each target once on its inputs in tests/fuzz/corpus/
# build/fuzz/NAME FILE      repeat one input, such as a finding in build/fuzz/findings/

FUZZ_TARGETS := request response http2 fastcgi config target files proxy_header jwt range cache_rules \
                cache_record disk purge_url pem dns acme inherited cgroup quic_crypto client_hello \
                cluster_purge valkey one_way trace tls_records regex_index
FUZZ_TARGETS := $(foreach name,$(FUZZ_TARGETS),$(if $(filter $(LEFT_OUT),tests/fuzz/fuzz_$(name).c),,$(name)))
FUZZ         ?= $(FUZZ_TARGETS)
FUZZ_SECONDS ?= 300
FUZZ_CC      ?= clang

FUZZING := $(ASAN) -fsanitize=fuzzer-no-link -DHEADRACE_NO_FREE_LISTS

$(eval $(call variant,build/fuzz,$$(FUZZING)))

build/fuzz/%: override CC = $(FUZZ_CC)

# What a target's own objects define as __wrap_NAME takes the place of NAME.
fuzz_wraps = $$(nm --defined-only $(filter %.o,$^) | sed -n 's/.* T __wrap_/-Wl,--wrap=/p')
fuzz_parts = $(1:%=build/fuzz/obj/tests/fuzz/%.o)

$(FUZZ_TARGETS:%=build/fuzz/%): build/fuzz/%: $(call fuzz_parts,fuzz_% fuzz) build/fuzz/libheadrace.a
	$(call show,LINK) $(LINK) $(FUZZING) -fsanitize=fuzzer $(fuzz_wraps) -o $@ $(filter %.o,$^) $(filter %.a,$^) \
	    $(LIBRARIES) $(LDLIBS)

build/fuzz/request build/fuzz/response build/fuzz/http2: $(call fuzz_parts,script stage peer frame scratch)
build/fuzz/config: $(call fuzz_parts,confinement rehearsal scratch)
build/fuzz/cgroup build/fuzz/disk: $(call fuzz_parts,scratch)
build/fuzz/target build/fuzz/files: $(call fuzz_parts,rehearsal scratch)

# The words of the config are its keys.
build/fuzz/config.dict: $(wildcard src/config/keys/*.def)
	@sed -n 's/^KEY(\([a-z0-9_]*\),.*/"\\x0a\1 = "/p' $^ > $@

$(filter-out %/config.dict,$(FUZZ_TARGETS:%=build/fuzz/%.dict)): tests/fuzz/http.dict
	@cp $< $@

.PHONY: fuzzers fuzz fuzz-replay

fuzzers: deps-fuzz
	@$(MAKE) $(PARALLEL) $(FUZZ:%=build/fuzz/%)

fuzz fuzz-replay: fuzzers
	@$(MAKE) --no-print-directory --keep-going $(FUZZ:%=$@/%)

# $(call fuzz_run,OPTIONS) shows the end of the log if the target fails, and else its last figures.
fuzz_run = @mkdir -p build/fuzz/findings build/fuzz/corpus/$*; \
           UBSAN_OPTIONS=print_stacktrace=1 $< -timeout=25 -artifact_prefix=build/fuzz/findings/$*- $1 \
               tests/fuzz/corpus/$* > $<.log 2>&1 || { tail -n 80 $<.log; exit 1; }; \
           printf '%-13s %s\n' $* "$$(grep DONE $<.log)"

# With thousands of features to an input, the entropic schedule takes a third of the time.
fuzz/%: build/fuzz/% build/fuzz/%.dict FORCE
	$(call fuzz_run,-max_total_time=$(FUZZ_SECONDS) -max_len=4096 -entropic=0 -len_control=10 \
	    -dict=$<.dict build/fuzz/corpus/$*)

fuzz-replay/%: build/fuzz/% FORCE
	$(call fuzz_run,-runs=0)
