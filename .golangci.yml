version: "2"

run:
  build-tags: [soak]

linters:
  default: standard
  enable: [bodyclose, copyloopvar, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam]
  settings:
    errcheck:
      # Closing what was only read cannot lose anything. Writers check Close themselves.
      exclude-functions:
        - (*os.File).Close
        - (*os.Root).Close
        - (io.Closer).Close
        - (io/fs.File).Close
        - (net.Listener).Close
        - (*github.com/gofrs/flock.Flock).Close
        - (*sbx/client.answer).Close
        - (*sbx/internal/imagefile.Image).Close
        - (*sbx/jobs/batchfile.Bundle).Close
        - golang.org/x/sys/unix.Close
    nolintlint:
      require-explanation: true
      require-specific: true
    # The layering of docs/architecture.md.
    depguard:
      rules:
        leaves:
          files: ["**/capability/*.go", "**/telemetry/*.go", "**/internal/input/*.go", "**/internal/access/*.go", "!$test"]
          list-mode: lax
          allow: [sbx/internal/input, sbx/internal/lazy, sbx/internal/match, sbx/internal/predicate]
          deny: [{pkg: sbx/, desc: a leaf imports no other part}]
        jobs:
          files: ["**/jobs/**", "**/internal/queue/**", "!$test"]
          list-mode: lax
          allow:
            - sbx/capability
            - sbx/jobs
            - sbx/internal/access
            - sbx/internal/decide
            - sbx/internal/fit
            - sbx/internal/imagefile
            - sbx/internal/input
            - sbx/internal/jobspec
            - sbx/internal/lazy
            - sbx/internal/match
            - sbx/internal/queue
            - sbx/internal/records
            - sbx/internal/snippet
            - sbx/internal/spool
            - sbx/internal/telemetry
            - sbx/internal/wire
          deny: [{pkg: sbx/, desc: jobs knows only capabilities}]
        tiers:
          files: ["**/tiers/**", "!$test"]
          list-mode: lax
          allow: [sbx/capability, sbx/internal/decide, sbx/internal/lazy, sbx/internal/match, sbx/internal/packed, sbx/internal/testbed, sbx/internal/tiers, sbx/internal/visible]
          deny:
            - {pkg: sbx/, desc: tiers knows nothing of jobs or queues}
            - {pkg: github.com/nats-io, desc: tiers knows nothing of queues}
        worker:
          files: ["**/worker/**", "!$test"]
          deny:
            - {pkg: sbx/internal/scheduler, desc: the two roles meet only in the queue}
            - {pkg: sbx/internal/tiers/, desc: the worker knows only the contract}
            - {pkg: github.com/nats-io, desc: JetStream is the business of internal/queue}
        scheduler:
          files: ["**/scheduler/**", "**/client/**", "!$test"]
          deny:
            - {pkg: sbx/internal/worker, desc: the two roles meet only in the queue}
            - {pkg: sbx/internal/tiers, desc: only workers touch sandboxes}
            - {pkg: github.com/nats-io, desc: JetStream is the business of internal/queue}
  exclusions:
    rules:
      - {path: example_test\.go, linters: [errcheck], source: 'defer \w+\.Destroy'}

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
