# `make setup` installs what building and testing need on Debian, and then makes any other goals.
# On another system, or where it cannot become root, it names what is missing.

# For building: a header, a schema or a command, and the Debian package that has it.
HEADERS := grpc/grpc.h:libgrpc-dev protobuf-c/protobuf-c.h:libprotobuf-c-dev libwebsockets.h:libwebsockets-dev \
  oneapi/dnnl/dnnl.h:libdnnl-dev jansson.h:libjansson-dev zip.h:libzip-dev xxhash.h:libxxhash-dev \
  sqlite3.h:libsqlite3-dev histedit.h:libedit-dev openssl/ssl.h:libssl-dev
FILES := google/protobuf/descriptor.proto:libprotobuf-dev
COMMANDS := cc:build-essential protoc:protobuf-compiler protoc-gen-c:protobuf-c-compiler pkg-config:pkg-config
FOR_PYTHON := python3-dev python3-venv libc-ares-dev libre2-dev libabsl-dev zlib1g-dev
FOR_TESTS := ca-certificates libcmocka-dev libonnx-testdata chromium fonts-dejavu-core fonts-inter git clang \
  libclang-rt-dev man-db zsh clang-format clang-tidy iproute2 time nginx-light openssl

part = $(word $(1),$(subst :, ,$(2)))
OTHER_GOALS := $(filter-out setup,$(MAKECMDGOALS))
SUDO := $(if $(filter 0,$(shell id -u)),,sudo)
CAN_INSTALL ?= $(shell . /etc/os-release && [ "$$ID" = debian ] && command -v $(or $(SUDO),apt-get))

.PHONY: setup prerequisites $(OTHER_GOALS)
setup: prerequisites
	$(if $(OTHER_GOALS),$(MAKE) $(OTHER_GOALS),@echo "Ready to build.")

$(OTHER_GOALS): setup
	@:

ifneq ($(CAN_INSTALL),)
PACKAGES := $(foreach need,$(HEADERS) $(COMMANDS) $(FILES),$(call part,2,$(need))) $(FOR_PYTHON) $(FOR_TESTS) \
  $(if $(shell command -v npm),,nodejs npm)
MISSING := $(strip $(foreach package,$(PACKAGES),\
  $(if $(filter installed,$(shell dpkg-query -Wf '$${db:Status-Status}' $(package) 2>/dev/null)),,$(package))))

prerequisites:
ifneq ($(MISSING),)
	$(SUDO) apt-get update
	$(SUDO) env DEBIAN_FRONTEND=noninteractive apt-get install -y --no-install-recommends $(MISSING)
endif

else
# $(call lacking,TEST,NEEDS): those whose first part fails the test.
lacking = $(foreach need,$(2),$(shell $(1) $(call part,1,$(need)) > /dev/null 2>&1 || echo $(need)))
MISSING := $(strip $(call lacking,command -v,$(COMMANDS) npm:npm) \
  $(call lacking,protoc -o /dev/null,$(FILES)) \
  $(call lacking,$(CC) $(CFLAGS) -E -x c /dev/null -include,$(HEADERS)))

prerequisites:
ifneq ($(MISSING),)
	@echo "Building needs these, which are missing. The names of Debian's packages are in brackets."
	@printf '  %s (%s)\n' $(subst :, ,$(MISSING))
	@echo "The wheel needs none of them: see docs/install.md." && exit 1
endif
	@echo "The Python package also needs what Debian calls $(FOR_PYTHON); and the tests, $(FOR_TESTS)."
endif
