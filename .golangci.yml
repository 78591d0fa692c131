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
    - forbidigo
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
          files: ["**/internal/kv/*.go", "**/internal/peer/*.go", "**/internal/base/sched/*.go", "**/internal/base/hlc/*.go", "**/internal/base/wire/*.go", "**/internal/base/dberr/*.go", "**/internal/model/entity/*.go", "**/internal/model/index/*.go", "**/internal/server/transport/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/raftgroup", desc: foundations know nothing of the cluster }
            - { pkg: "github.com/kindred-db/kindred/placement", desc: foundations know nothing of the cluster }
            - { pkg: "github.com/kindred-db/kindred/query", desc: foundations know nothing of the cluster }
            - { pkg: "github.com/kindred-db/kindred/internal/node/service", desc: foundations know nothing of the cluster }
        raftgroup:
          files: ["**/raftgroup/**", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/internal/model/entity", desc: raftgroup knows only bytes }
            - { pkg: "github.com/kindred-db/kindred/internal/model/index", desc: raftgroup knows only bytes }
            - { pkg: "github.com/kindred-db/kindred/query", desc: raftgroup knows only bytes }
        raft:
          files: ["!**/raftgroup/internal/rawnode/*.go"]
          deny:
            - { pkg: "go.etcd.io/raft", desc: only rawnode touches etcd's raft }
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
            - { pkg: "github.com/kindred-db/kindred/internal/base/sched", desc: queries are pure }
        product:
          files: ["!**/internal/testkit/**", "!**/test/**", "!**/examples/internal/**", "!**/cmd/kindred/faults.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/internal/testkit", desc: the product holds no test apparatus }
        clients:
          files: ["**/internal/client/**", "**/internal/bulk/**", "**/internal/opsapi/*.go", "!**/internal/client/demo/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/internal/server$", desc: clients know a server by internal/opsapi }
            - { pkg: "github.com/kindred-db/kindred/internal/node", desc: clients know a server by internal/opsapi }
            - { pkg: "github.com/kindred-db/kindred/txn", desc: clients know a server by internal/opsapi }
            - { pkg: "github.com/kindred-db/kindred/replica", desc: clients know a server by internal/opsapi }
        client-commands:
          files: ["**/cmd/kindred/*.go", "!**/cmd/kindred/{serve,recover,dev,emulator,local,nodeflags,securityflags,faults,faults_off}.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/internal/server$", desc: only the commands that run a node import one }
            - { pkg: "github.com/kindred-db/kindred/internal/node", desc: only the commands that run a node import one }
        core:
          files: ["**/raftgroup/**", "**/replica/*.go", "**/placement/*.go", "**/txn/*.go", "**/internal/node/service/*.go", "**/internal/node/*.go", "!$test"]
          deny:
            - { pkg: "github.com/kindred-db/kindred/internal/server/transport", desc: the core is given its edges }
            - { pkg: "github.com/kindred-db/kindred/internal/client/dial", desc: the core is given its edges }
            - { pkg: "github.com/kindred-db/kindred/internal/peer/tcpnet", desc: the core is given its edges }
    forbidigo:
      forbid:
        - { pattern: '^kv\.(Journal|KeptEntries|Debts|Incoming|Records)$', msg: "only raftgroup knows Raft's rows" }
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    generated: strict
    presets:
      # Close, Flush and printing to a terminal, whose errors leave nothing to do.
      - std-error-handling
    rules:
      - { linters: [forbidigo], path: '^raftgroup/|^internal/testkit/|_test\.go$' }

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
