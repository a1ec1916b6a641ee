# What the server needs beyond its sources: gRPC's standard schemas, and the files that it embeds.
STANDARD_PROTOS := grpc/health/v1/health grpc/reflection/v1/reflection google/protobuf/descriptor
STANDARD_SOURCES := $(STANDARD_PROTOS:%=$(BUILD)/gen/%.pb-c.c)
SCHEMA := $(BUILD)/gen/schema.bin

$(STANDARD_SOURCES): $(BUILD)/gen/%.pb-c.c:
	@mkdir -p $(BUILD)/gen
	protoc -I$(GRPC_PROTO) -I/usr/include --c_out=$(BUILD)/gen $*.proto

$(SCHEMA): $(wildcard proto/graphstep/v1/*.proto)
	@mkdir -p $(@D)
	protoc -Iproto -I$(GRPC_PROTO) --include_imports --include_source_info -o $@ graphstep/v1/debugger.proto \
	  graphstep/v1/socket.proto grpc/health/v1/health.proto grpc/reflection/v1/reflection.proto \
	  grpc/reflection/v1alpha/reflection.proto

# Without npm the executable gets no web client, and serves a page that says so.
EMBEDDED_FILES = $(if $(shell command -v npm),$(WEB_FILES))
WEB_TABLE := $(BUILD)/gen/web_files.inc
embedded_row = WEB_FILE(gs_web_$(subst .,_,$(subst -,_,$(notdir $(1)))), "$(notdir $(1))", "$(1)")

.SECONDEXPANSION:
$(WEB_TABLE): $$(EMBEDDED_FILES)
	@mkdir -p $(@D)
	@printf '%s\n' $(foreach file,$^,'$(call embedded_row,$(file))') > $@

GS_CFLAGS += -DGS_SCHEMA_PATH='"$(SCHEMA)"'
SERVER_GENERATED := $(STANDARD_SOURCES) $(SCHEMA) $(WEB_TABLE)
$(call objects,$(wildcard server/grpc/*.c)): $(STANDARD_SOURCES) $(SCHEMA)
$(call objects,server/web/files.c): $(WEB_TABLE)
$(BUILD)/libserver.a: $(STANDARD_SOURCES:.c=.o)

.PHONY: test test-e2e bench bench-server
test: test-e2e
test-e2e: $(BUILD)/graphstep | $(PYTHON_READY)
	GRAPHSTEP=$< $(PYTHON) -m pytest -q tests/e2e

$(BUILD)/tests/bench/server: $(call objects,tests/bench/server.c) $(BUILD)/libgraphstep.a
	$(call link)

bench: bench-server
bench-server: $(BUILD)/graphstep $(BUILD)/tests/bench/server | $(PYTHON_READY)
	GRAPHSTEP=$< PYTHONPATH=tests:tests/e2e $(PYTHON) tests/bench/server.py $(BUILD)/tests/bench/server
