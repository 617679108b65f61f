# Tools that the targets need are put into .tools, which git ignores.
GOLANGCI_LINT_VERSION := v2.15.0
GOLANGCI_LINT := .tools/golangci-lint-$(GOLANGCI_LINT_VERSION)/golangci-lint

# Runs the rest of a recipe's line with KDS_ENVOY set, fetching Envoy if there is none.
WITH_ENVOY = KDS_ENVOY="$$(tools/find-envoy.sh)" && export KDS_ENVOY &&

# The build tags of the suites of make test-all.
TAGS := browser,deploy,postgres,kubernetes

.PHONY: build demo test test-all bench interop generate check-generated lint clean

build:
	go build -o bin/ ./cmd/...

demo: build
	@$(WITH_ENVOY) exec bin/kdsctl demo

# The suites share one build of the programs. They mostly wait, so four run at once even on two cores.
test:
	go build -race -o .tools/test-bin/ ./cmd/...
	$(WITH_ENVOY) KDS_TEST_BIN="$(abspath .tools/test-bin)" go test -race -count=1 -p 4 -timeout 20m ./...

# The suites that make test leaves out, because they need Chromium, Prometheus, systemd's tools or PostgreSQL.
test-all:
	go build -race -o .tools/test-bin/ ./cmd/...
	$(WITH_ENVOY) KDS_TEST_BIN="$(abspath .tools/test-bin)" go test -tags $(TAGS) -race -count=1 -p 3 -timeout 20m \
		./e2e/dashboard ./e2e/replicas ./e2e/deploy ./store/postgres

bench: build
	go build -tags untracked -o bin/untracked/ ./cmd/...
	$(WITH_ENVOY) go run ./e2e/bench -bin bin -untracked-bin bin/untracked

interop:
	@test -n "$(KUMA_BIN)" || { echo "usage: make interop KUMA_BIN=DIR, where DIR holds kuma-cp, kuma-dp and kumactl" >&2; exit 2; }
	$(WITH_ENVOY) KUMA_BIN="$(abspath $(KUMA_BIN))" go test -tags interop -count=1 -timeout 40m -v ./e2e/interop

generate:
	cd tools && go run ./protogen
	go generate ./...

check-generated:
	@tools/check-generated.sh

lint: $(GOLANGCI_LINT)
	go vet -race -tags interop,$(TAGS) ./...
	$(GOLANGCI_LINT) run ./...
	cd tools && go vet ./... && ../$(GOLANGCI_LINT) run --config ../.golangci.yml ./...

$(GOLANGCI_LINT):
	GOBIN="$(abspath $(dir $@))" go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@$(GOLANGCI_LINT_VERSION)

clean:
	rm -rf bin .tools
