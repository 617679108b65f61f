# Tools that the targets need are put into .tools, which git ignores.
WITH_LINTER = linter="$$(tools/find-conda.sh golangci-lint golangci-lint=2.12.2)" &&

# Runs the rest of a recipe's line with KDS_ENVOY set, fetching Envoy if there is none.
WITH_ENVOY = KDS_ENVOY="$$(tools/find-envoy.sh)" && export KDS_ENVOY &&

# The build tags of the suites of make test-all.
TAGS := browser,deploy,postgres,kubernetes

.PHONY: build dist demo test-bin test test-all soak fuzz bench interop generate check-generated lint clean

build:
	go build -o bin/ ./cmd/...

# Archives, .debs and their checksums, in dist. The version is that of the checkout, unless VERSION is set.
PLATFORMS := linux/amd64 linux/arm64 darwin/amd64 darwin/arm64
dist:
	@VERSION="$(VERSION)" tools/dist.sh $(PLATFORMS)

demo: build
	@$(WITH_ENVOY) exec bin/kdsctl demo

# The suites share one build of the programs. Leaving out the debugger's tables halves the time of each link.
GO_TEST = $(WITH_ENVOY) KDS_TEST_BIN="$(abspath .tools/test-bin)" go test -race -ldflags=-w -vet=off -count=1 -timeout 25m
test-bin:
	go build -race -ldflags=-w -o .tools/test-bin/ ./cmd/...

# The suites mostly wait, so four run at once even on two cores. The longest go first.
test: test-bin
	$(GO_TEST) -p 4 ./e2e/nodrop ./e2e ./e2e/edge ./e2e/transports ./e2e/robustness ./...

# The suites that make test leaves out, because they need Chromium, Prometheus, PostgreSQL, Kubernetes, dpkg or the linters of deploy/.
test-all: test-bin
	$(GO_TEST) -tags $(TAGS) -p 4 ./e2e/dist ./e2e/kubernetes ./e2e/replicas ./e2e/dashboard ./e2e/deploy ./store/postgres
	$(GO_TEST) -tags $(TAGS) ./e2e/robustness ./e2e/backup ./e2e/formats ./e2e/promises -ginkgo.focus PostgreSQL

# Without the race detector, which would hide what memory does.
SOAK_SEEDS := 2000
SOAK_TIME := 30m
SEED ?= $(shell date +%s)
soak:
	go test -count=1 -v -timeout 0 ./e2e/robustness/simulation -ginkgo.timeout 100h -seed $(SEED) -seeds $(SOAK_SEEDS)
	$(WITH_ENVOY) go test -count=1 -v -timeout 0 -tags soak ./e2e/robustness -ginkgo.timeout 100h -ginkgo.focus soak -seed $(SEED) -soak $(SOAK_TIME)

# By default Go spends up to a minute on shrinking each new input.
FUZZ_TIME := 1m
fuzz:
	for package in ./api ./api/manifest ./pkg/internal/auth ./pkg/internal/httpapi ./pkg/internal/sni; do go test $$package -run '^$$' -fuzz . -fuzztime $(FUZZ_TIME) -fuzzminimizetime 20x || exit; done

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

lint:
	go vet -tags interop,soak,$(TAGS) ./...
	$(WITH_LINTER) "$$linter" run ./...
	$(WITH_LINTER) cd tools && go vet ./... && "$$linter" run --config ../.golangci.yml ./...

clean:
	rm -rf bin dist .tools
