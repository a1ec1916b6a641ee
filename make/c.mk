# The C parts. Sources are found by wildcard; includes are written from runtime/ or server/ down.

# Contraction stays off so that a result does not depend on which loops the compiler fused.
INCLUDES := -Iruntime -Iserver -Itests -isystem $(BUILD)/gen
GS_CFLAGS = -std=c11 -D_GNU_SOURCE -pthread -fPIC -fvisibility=hidden -ffp-contract=off -fno-math-errno \
  -Wall -Wextra -Wpedantic -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wundef -Wvla -Werror $(INCLUDES)
SAN_FLAGS := $(if $(SAN),-O1 -fsanitize=$(SAN) -fno-sanitize-recover=all -fno-omit-frame-pointer)
RUNTIME_LIBS := -lgrpc -lgpr -lprotobuf-c -ldnnl -lgomp -ljansson -lzip -lm
SERVER_LIBS := -lwebsockets -lsqlite3 -lssl -lcrypto

PROTOS := $(shell find proto -name '*.proto')
GENERATED := $(PROTOS:proto/%.proto=$(BUILD)/gen/%.pb-c.c)
RUNTIME_SOURCES := $(filter-out runtime/python/%,$(wildcard runtime/*/*.c runtime/*/*/*.c))
SERVER_SOURCES := $(filter-out server/cmd/%,$(wildcard server/*/*.c))
COMMAND_SOURCES := $(wildcard server/cmd/*.c server/cmd/*/*.c)
objects = $(patsubst %.c,$(BUILD)/obj/%.o,$(1))

$(BUILD)/gen/%.pb-c.c: proto/%.proto
	@mkdir -p $(BUILD)/gen
	protoc -Iproto --c_out=$(BUILD)/gen $<

$(BUILD)/gen/%.o: $(BUILD)/gen/%.c | $(GENERATED)
	$(CC) -fPIC -fvisibility=hidden -I$(BUILD)/gen $(CFLAGS) $(SAN_FLAGS) -MD -MP -c $< -o $@

$(BUILD)/obj/%.o: %.c | $(GENERATED)
	@mkdir -p $(@D)
	@echo "cc $<"
	@$(CC) $(GS_CFLAGS) $(CFLAGS) $(TUNING) $(SAN_FLAGS) -MD -MP -c $< -o $@

# -O2 leaves most loops scalar in GCC 12.
$(BUILD)/obj/runtime/tensor/%.o $(BUILD)/obj/runtime/ops/%.o $(BUILD)/obj/runtime/backends/%.o: TUNING := -O3

$(BUILD)/libgraphstep.a: $(call objects,$(RUNTIME_SOURCES)) $(GENERATED:.c=.o)
	@rm -f $@ && $(AR) qcs $@ $^

$(BUILD)/libserver.a: $(call objects,$(SERVER_SOURCES))
	@rm -f $@ && $(AR) qcs $@ $^

link = @echo "ld $@" && mkdir -p $(@D) && $(CC) -pthread $(SAN_FLAGS) $(LDFLAGS) -o $@ \
  $(filter %.o,$^) $(filter %.a,$^) -Wl,--as-needed $(1) $(RUNTIME_LIBS)

$(BUILD)/graphstep: $(call objects,$(COMMAND_SOURCES)) $(BUILD)/libserver.a $(BUILD)/libgraphstep.a \
    | $(BUILD)/examples/gan
	$(call link,$(SERVER_LIBS) -ledit)

# Where `graphstep demo` looks until it is installed.
$(BUILD)/examples/gan:
	@mkdir -p $(@D) && ln -sfnr examples/gan $@

-include $(shell find $(BUILD)/obj $(BUILD)/gen -name '*.d' 2>/dev/null)
