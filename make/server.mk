# What the server needs beyond its sources: protobuf's own schema, and the files that it embeds.
DESCRIPTOR_SOURCE := $(BUILD)/gen/google/protobuf/descriptor.pb-c.c
SCHEMA := $(BUILD)/gen/schema.bin

# protoc finds it beside itself.
$(DESCRIPTOR_SOURCE):
	@mkdir -p $(BUILD)/gen
	protoc --c_out=$(BUILD)/gen google/protobuf/descriptor.proto

$(SCHEMA): $(PROTOS)
	@mkdir -p $(@D)
	protoc -Iproto --include_imports --include_source_info -o $@ \
	  proto/graphstep/v1/debugger.proto proto/graphstep/v1/socket.proto $(filter proto/grpc/%,$^)

# Without npm the executable gets no web client, and serves a page that says so.
EMBEDDED_FILES = $(if $(shell command -v npm),$(WEB_FILES))
WEB_TABLE := $(BUILD)/gen/web_files.inc
embedded_row = WEB_FILE(gs_web_$(subst .,_,$(subst -,_,$(notdir $(1)))), "$(notdir $(1))", "$(1)")

.SECONDEXPANSION:
$(WEB_TABLE): $$(EMBEDDED_FILES)
	@mkdir -p $(@D)
	@printf '%s\n' $(foreach file,$^,'$(call embedded_row,$(file))') > $@

GS_CFLAGS += -DGS_SCHEMA_PATH='"$(SCHEMA)"'
SERVER_GENERATED := $(DESCRIPTOR_SOURCE) $(SCHEMA) $(WEB_TABLE)
$(call objects,$(wildcard server/grpc/*.c)): $(DESCRIPTOR_SOURCE) $(SCHEMA)
$(call objects,server/web/files.c): $(WEB_TABLE)
$(BUILD)/libserver.a: $(DESCRIPTOR_SOURCE:.c=.o)

.PHONY: test test-e2e bench bench-server
test: test-e2e
test-e2e: $(BUILD)/graphstep | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q tests/e2e

$(BUILD)/tests/bench/server: $(call objects,tests/bench/server.c) $(BUILD)/libgraphstep.a
	$(call link)

bench: bench-server
bench-server: $(BUILD)/graphstep $(BUILD)/tests/bench/server | $(PYTHON_READY)
	GRAPHSTEP=$< PYTHONPATH=tests:tests/e2e $(PYTHON) tests/bench/server.py $(BUILD)/tests/bench/server
