# The web client, built into $(WEB). The executable embeds $(WEB_FILES) and serves each under its own name.
WEB := build/web
WEB_FILES := $(addprefix $(WEB)/,index.html icon.svg app.js app.css layout.js)
WEB_BIN := client-web/node_modules/.bin
WEB_PACKAGES := client-web/node_modules/.installed
WEB_SCHEMA := client-web/src/gen/.generated
WEB_PROTOS := $(addprefix proto/graphstep/v1/,$(addsuffix .proto,debugger event graph socket tensor))
WEB_SOURCES := $(shell find client-web/src -type f -not -path '*/gen/*')
WEB_BUNDLE = $(WEB_BIN)/esbuild $< --bundle --minify --target=es2022 --log-level=warning --outfile=$@

.PHONY: web
web: $(WEB_FILES)

$(WEB_PACKAGES): client-web/package-lock.json
	cd client-web && npm ci --ignore-scripts --loglevel=error
	@touch $@

$(WEB_SCHEMA): $(WEB_PROTOS) $(WEB_PACKAGES)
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
