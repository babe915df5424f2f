# SOAK_SECONDS is for each sanitizer. SOAK='--help' shows the other options.

SOAK_SECONDS ?= 600
RUN_SOAK      = PYTHONPATH=tests $(PYTHON) -B -m soak --seconds $(SOAK_SECONDS) $(SOAK)

.PHONY: soak

soak: deps-test
	@$(MAKE) $(PARALLEL) build/asan/headrace build/tsan/headrace
	$(RUN_SOAK) build/asan/headrace
	$(RUN_SOAK) build/tsan/headrace
