# The web client, built into $(WEB). The executable embeds $(WEB_FILES) and serves each under its own name.
WEB := build/web
WEB_FILES := $(addprefix $(WEB)/,index.html icon.svg app.js app.css layout.js)
WEB_BIN := client-web/node_modules/.bin
WEB_PACKAGES := client-web/node_modules/.installed
WEB_SCHEMA := client-web/src/gen/.generated
WEB_PROTOS := $(addprefix proto/graphstep/v1/,$(addsuffix .proto,debugger event graph health link socket study tensor))
WEB_SOURCES := $(shell find client-web/src -type f -not -path '*/gen/*')
WEB_BUNDLE = $(WEB_BIN)/esbuild $< --bundle --minify --target=es2022 --log-level=warning --outfile=$@

.PHONY: web
web: $(WEB_FILES)

$(WEB_PACKAGES): client-web/package-lock.json
	cd client-web && npm ci --ignore-scripts --loglevel=error
	@touch $@

$(WEB_SCHEMA): $(WEB_PROTOS) $(WEB_PACKAGES) make/web.mk
	@mkdir -p $(@D)
	protoc -Iproto --plugin=$(WEB_BIN)/protoc-gen-es --es_out=$(@D) --es_opt=target=ts $(WEB_PROTOS)
	@touch $@

$(WEB)/index.html $(WEB)/icon.svg: $(WEB)/%: client-web/%
	@mkdir -p $(@D)
	cp $< $@

$(WEB)/app.js: client-web/src/main.tsx $(WEB_SOURCES) $(WEB_SCHEMA)
	$(WEB_BUNDLE)

$(WEB)/layout.js: client-web/src/graph/layout_worker.ts $(WEB_SOURCES) $(WEB_PACKAGES)
	$(WEB_BUNDLE)

$(WEB)/app.css: client-web/src/styles/app.css $(WEB_SOURCES) $(WEB_PACKAGES)
	$(WEB_BUNDLE)

# Tests are bundled, since Node runs no TypeScript. They find playwright-core through NODE_PATH.
WEB_TESTS := build/web-tests
WEB_TEST_SOURCES := $(shell find tests/web -name '*.ts')
web_tests = $(patsubst tests/web/%.ts,$(WEB_TESTS)/%.cjs,$(wildcard tests/web/$(1)/*_test.ts))
WEB_NODE_PATH := NODE_PATH=client-web/node_modules
WEB_NODE = $(WEB_NODE_PATH) GRAPHSTEP=$(BUILD)/graphstep PYTHON=$(PYTHON) WEB_MODELS=$(WEB_TESTS)/models \
  WEB_FILES="$(WEB_FILES)" node --enable-source-maps

$(WEB_TESTS)/%.cjs: tests/web/%.ts $(WEB_TEST_SOURCES) $(WEB_SOURCES) $(WEB_SCHEMA)
	@$(WEB_NODE_PATH) $(WEB_BIN)/esbuild $< --bundle --platform=node --target=node18 --external:playwright-core \
	  --sourcemap --log-level=warning --outfile=$@

$(WEB_TESTS)/models/.written: tests/web/models.py
	$(PYTHON) $< $(@D) views counter count pole digits faulty squares other_squares negative \
	  chain short_chain plane slow gibibyte
	@touch $@

.PHONY: test lint bench test-web test-web-unit lint-web bench-web
test: test-web-unit
lint: lint-web
bench: bench-web

test-web-unit: $(call web_tests,unit) $(WEB_FILES)
	$(WEB_NODE) --test --test-reporter=spec $(filter %.cjs,$^)

test-web: test-web-unit $(call web_tests,browser) $(BUILD)/graphstep $(WEB_TESTS)/models/.written
	$(WEB_NODE) --test --test-reporter=spec $(filter %.cjs,$^)

lint-web: $(WEB_SCHEMA)
	$(WEB_BIN)/tsc --project client-web
	$(WEB_BIN)/eslint --config client-web/eslint.config.js --max-warnings 0 client-web/src tests/web
	$(WEB_BIN)/prettier --config client-web/.prettierrc.json --log-level warn --check client-web/src tests/web

$(BUILD)/tests/bench/recorder: $(call objects,tests/bench/recorder.c) $(BUILD)/libgraphstep.a
	$(call link)

bench-web: $(WEB_TESTS)/bench.cjs $(BUILD)/graphstep $(BUILD)/tests/bench/recorder $(WEB_TESTS)/models/.written
	@RECORDER=$(BUILD)/tests/bench/recorder $(WEB_NODE) $<
