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
          allow: [sbx/internal/input, sbx/internal/lazy]
          deny: [{pkg: sbx/, desc: a leaf imports no other part}]
        jobs:
          files: ["**/jobs/**", "**/internal/queue/**", "!$test"]
          list-mode: lax
          allow: [sbx/capability, sbx/internal/access, sbx/internal/imagefile, sbx/internal/input, sbx/internal/lazy, sbx/internal/queue, sbx/internal/snippet, sbx/internal/spool, sbx/jobs, sbx/internal/telemetry]
          deny: [{pkg: sbx/, desc: jobs knows only capabilities}]
        tiers:
          files: ["**/tiers/**", "!$test"]
          list-mode: lax
          allow: [sbx/capability, sbx/internal/lazy, sbx/internal/packed, sbx/internal/testbed, sbx/internal/tiers]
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
