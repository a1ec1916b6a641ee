# Apart from `make test`, as it waits for real timeouts. It needs root, for network namespaces:
# without them its tests are skipped or, where $CI is set, fail.
.PHONY: test-network
test-network: $(BUILD)/graphstep | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q -rs tests/network
