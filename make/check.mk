# Tests and linters.
UNIT_SOURCES := $(shell find tests/runtime tests/server -name '*_test.c' 2>/dev/null)
UNIT_TESTS := $(UNIT_SOURCES:%.c=$(BUILD)/%)
TEST_SUPPORT := $(wildcard tests/support/*.c)

$(BUILD)/libsupport.a: $(call objects,$(TEST_SUPPORT))
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/tests/runtime/%_test: $(BUILD)/obj/tests/runtime/%_test.o $(BUILD)/libsupport.a $(BUILD)/libgraphstep.a
	$(call link,-lcmocka)

$(BUILD)/tests/server/%_test: $(BUILD)/obj/tests/server/%_test.o $(BUILD)/libsupport.a $(BUILD)/libserver.a \
    $(BUILD)/libgraphstep.a
	$(call link,-lcmocka $(SERVER_LIBS))

.PHONY: test-unit
test-unit: $(UNIT_TESTS)
	@for test in $^; do echo "$$test"; $$test || exit 1; done
