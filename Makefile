GOLANGCI_VERSION := 2.12.2
GOLANGCI_LINT := bin/golangci-lint-$(GOLANGCI_VERSION)

# One setting for all targets, so that they share what Go has compiled.
export CGO_ENABLED := 0

.PHONY: build dist test race bench clients chaos soak lab lint clean

build:
	go build -o bin/sbx ./cmd/sbx

# Archives and Debian packages, in dist. For some only: make dist DISTFLAGS='-platforms linux/amd64'
dist: build
	go run ./deploy/dist $(DISTFLAGS)

# The end-to-end tests build the binary themselves, which Go's test cache cannot see.
# Those that run in parallel mostly wait. The summary lists each test that was skipped, and why.
test:
	go run gotest.tools/gotestsum@v1.13.0 --format pkgname -- -vet=off -count=1 -parallel 4 -timeout 60m $(TESTFLAGS) ./...

# The tests under the race detector, which is in the binary that they run too. It needs gcc, and
# leaves out those that bound memory. The binary is static, because it also runs in images.
RACE := -race -tags osusergo,netgo -ldflags '-linkmode external -extldflags -static'
race: export CGO_ENABLED := 1
race:
	go build $(RACE) -o bin/race/sbx ./cmd/sbx
	reports=$$(mktemp -d) && chmod 1777 $$reports && trap 'rm -r $$reports' EXIT && \
	GORACE="log_path=$$reports/race atexit_sleep_ms=0" SBX_TEST_BINARY=$(CURDIR)/bin/race/sbx \
	go test $(RACE) -short -vet=off -count=1 -parallel 3 -timeout 90m -skip 'InFlatMemory|InLittleMemory|EndlessJobs' ./...; \
	status=$$?; ! grep -rh -A 80 'DATA RACE' $$reports && exit $$status

# Measures sbx against its baselines. For some trials only: make bench TRIALS='true run'
HUMANEVAL ?= ../shared/data/humaneval/HumanEval.jsonl.gz
bench: build
	go build -o bin/bench ./e2e/bench
	bin/bench -humaneval $(HUMANEVAL) $(BENCHFLAGS) $(TRIALS)

# The stock clients that the end-to-end tests run inside sandboxes, and what drives their browser.
PYTHON ?= python3.13
clients:
	$(PYTHON) -m venv --clear bin/clients
	bin/clients/bin/pip install --quiet --requirement e2e/testdata/requirements.txt
	npm install --global --prefix bin/clients --no-audit --no-fund openai@6.49.0 @anthropic-ai/sdk@1.25.0 playwright-core@1.64.1

# Each seed is one storm of faults, some of them two at once. To repeat one: make chaos FIRST=7 SEEDS=1
FIRST ?= 1
SEEDS ?= 20
chaos:
	go test -count=1 -timeout 0 -v ./e2e -run '^TestChaos$$' -chaos.mixed -chaos.first $(FIRST) -chaos.seeds $(SEEDS)

# Mixed work on a server and a worker, whose memory, descriptors, mounts and cgroups must stay flat. It needs runsc and crun or runc.
SOAK ?= 20m
soak:
	go test -tags soak -count=1 -timeout 0 -v ./e2e -run '^TestSoak$$' -soak $(SOAK)

# Runs tests on cgroup v2, and on Firecracker if that is on PATH. See docs/testing.md.
USERS ?= root user
RUN ?= TestConformance/(host|crun)
PACKAGES ?= ./internal/tiers/seccomp ./internal/tiers/container ./internal/tiers/gvisor
lab:
	lab/run '$(USERS)' '$(RUN)' $(PACKAGES)

# For the other platforms only the types are wanted. deadcode checks those, tests included,
# without compiling anything; the filter hides its own findings.
TYPES := bin/deadcode -test -filter='^$$' ./...
lint: $(GOLANGCI_LINT)
	go vet -tags soak ./...
	GOBIN=$(CURDIR)/bin go install golang.org/x/tools/cmd/deadcode@v0.52.0
	GOARCH=arm64 $(TYPES)
	GOOS=darwin $(TYPES)
	GOOS=windows $(TYPES)
	$(GOLANGCI_LINT) run --disable govet ./...
	cd deploy/checkers && ../../$(GOLANGCI_LINT) run ./...

$(GOLANGCI_LINT):
	GOBIN=$(CURDIR)/bin go install github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$(GOLANGCI_VERSION)
	mv bin/golangci-lint $@

include client/python/python.mk

clean:
	rm -rf bin dist
