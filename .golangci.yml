version: "2"

run:
  timeout: 8m

linters:
  default: standard
  enable:
    - bodyclose
    - copyloopvar
    - depguard
    - errorlint
    - gocritic
    - nolintlint
    - revive
    - unconvert
    - unparam
  settings:
    depguard:
      # Imports run one way. The compiler forbids the reverse of every import that exists; these forbid the ones that do not.
      rules:
        foundations:
          files: ["**/internal/kv/*.go", "**/internal/peer/*.go", "**/internal/sched/*.go", "**/internal/hlc/*.go", "**/internal/wire/*.go", "**/internal/fault/*.go", "**/internal/entity/*.go", "**/internal/index/*.go", "**/internal/api/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/raftgroup", desc: foundations know nothing of the cluster }
            - { pkg: "github.com/kindred-db/kindred/placement", desc: foundations know nothing of the cluster }
            - { pkg: "github.com/kindred-db/kindred/query", desc: foundations know nothing of the cluster }
            - { pkg: "github.com/kindred-db/kindred/internal/service", desc: foundations know nothing of the cluster }
        raftgroup:
          files: ["**/raftgroup/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/internal/entity", desc: raftgroup knows only bytes }
            - { pkg: "github.com/kindred-db/kindred/internal/index", desc: raftgroup knows only bytes }
            - { pkg: "github.com/kindred-db/kindred/query", desc: raftgroup knows only bytes }
        state:
          files: ["**/replica/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/placement", desc: applying depends on no setting }
            - { pkg: "github.com/kindred-db/kindred/query", desc: applying depends on no setting }
        placement:
          files: ["**/placement/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/replica", desc: placement stores no entities }
            - { pkg: "github.com/kindred-db/kindred/query", desc: placement stores no entities }
        query:
          files: ["**/query/*.go", "**/query/gql/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/raftgroup", desc: queries are pure }
            - { pkg: "github.com/kindred-db/kindred/internal/peer", desc: queries are pure }
            - { pkg: "github.com/kindred-db/kindred/internal/sched", desc: queries are pure }
        core:
          files: ["**/raftgroup/*.go", "**/replica/*.go", "**/placement/*.go", "**/txn/*.go", "**/internal/service/*.go", "**/internal/node/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/internal/api", desc: the core is given its edges }
            - { pkg: "github.com/kindred-db/kindred/internal/dial", desc: the core is given its edges }
            - { pkg: "github.com/kindred-db/kindred/internal/peer/tcpnet", desc: the core is given its edges }
            - { pkg: "github.com/kindred-db/kindred/internal/sim", desc: the core is given its edges }
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets:
      # Close, Flush and printing to a terminal, whose errors leave nothing to do.
      - std-error-handling

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

formatters:
  enable:
    - gofmt
    - goimports
  settings:
    goimports:
      local-prefixes:
        - github.com/kindred-db/kindred
