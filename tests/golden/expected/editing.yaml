steps:
- command: write concepts/mining
  exit_code: 0
  json:
    after: {bytes: 205, lines: 19}
    before: null
    faults:
    - {detail: the link to pow leads to no page, kind: missing-page, line: 7, nearest: null, path: concepts/mining.md}
    - {detail: the link to ../wallet.md leads to no page, kind: missing-page, line: 7, nearest: null,
      path: concepts/mining.md}
    ok: true
    path: concepts/mining.md
    rung: ok
    snapshot: null
    status: created
  files:
    concepts/mining.md: |
      ---
      type: concept
      tags: [bitcoin]
      ---
      # Mining

      Miners find a block every ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It rises.

      ## Pools

      They share rewards.

      ## Trivia

      None.
- command: write concepts/pow
  exit_code: 0
  json:
    after: {bytes: 50, lines: 6}
    before: null
    faults: []
    ok: true
    path: concepts/pow.md
    rung: ok
    snapshot: null
    status: created
  files:
    concepts/pow.md: |
      ---
      tags: [work]
      ---
      # PoW

      See [[mining#Pools]].
- command: write wallet
  exit_code: 0
  json:
    after: {bytes: 49, lines: 3}
    before: null
    faults: []
    ok: true
    path: wallet.md
    rung: ok
    snapshot: null
    status: created
  files:
    wallet.md: |
      # Wallet

      [Mining](concepts/mining.md#hash-rate)
- command: write wallet
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: write wallet --replace
  exit_code: 0
  json:
    after: {bytes: 47, lines: 3}
    before: {bytes: 49, lines: 3}
    faults: []
    ok: true
    path: wallet.md
    rung: ok
    snapshot: 1-write
    status: replaced
  files:
    wallet.md: |
      # Wallet

      [Rate](concepts/mining.md#hash-rate)
- command: write ../outside
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: edit mining --old 'ten minutes' --new 'about ten minutes'
  exit_code: 0
  json:
    after: {bytes: 211, lines: 19}
    before: {bytes: 205, lines: 19}
    changed: [concepts/mining.md]
    faults: []
    ok: true
    path: concepts/mining.md
    replaced: 1
    rung: ok
    snapshot: 2-edit
    status: edited
  files:
    concepts/mining.md: |
      ---
      type: concept
      tags: [bitcoin]
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It rises.

      ## Pools

      They share rewards.

      ## Trivia

      None.
- command: edit mining --old absent --new present
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: edit mining --old Min --new MIN
  exit_code: 1
  json:
    lines: [5, 7]
    next: <text>
    ok: false
    reason: <text>
    rung: ok
- command: edit wallet --old Wallet --new Wallets --all
  exit_code: 0
  json:
    after: {bytes: 48, lines: 3}
    before: {bytes: 47, lines: 3}
    changed: [wallet.md]
    faults: []
    ok: true
    path: wallet.md
    replaced: 1
    rung: ok
    snapshot: 3-edit
    status: edited
  files:
    wallet.md: |
      # Wallets

      [Rate](concepts/mining.md#hash-rate)
- command: edit 'mining#Pools' --append --add tags=hardware
  exit_code: 0
  json:
    after: {bytes: 239, lines: 21}
    before: {bytes: 211, lines: 19}
    changed: [concepts/mining.md]
    faults: []
    ok: true
    path: concepts/mining.md
    replaced: 0
    rung: ok
    snapshot: 4-edit
    status: edited
  files:
    concepts/mining.md: |
      ---
      type: concept
      tags: [bitcoin, hardware]
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It rises.

      ## Pools

      They share rewards.

      They take a fee.

      ## Trivia

      None.
- command: edit 'mining#Hash rate' --replace
  exit_code: 0
  json:
    after: {bytes: 241, lines: 21}
    before: {bytes: 239, lines: 21}
    changed: [concepts/mining.md]
    faults: []
    ok: true
    path: concepts/mining.md
    replaced: 0
    rung: ok
    snapshot: 5-edit
    status: edited
  files:
    concepts/mining.md: |
      ---
      type: concept
      tags: [bitcoin, hardware]
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Pools

      They share rewards.

      They take a fee.

      ## Trivia

      None.
- command: edit 'mining#Pools' --before 'Hash rate'
  exit_code: 0
  json:
    after: {bytes: 241, lines: 21}
    before: {bytes: 241, lines: 21}
    changed: [concepts/mining.md]
    faults: []
    ok: true
    path: concepts/mining.md
    replaced: 0
    rung: ok
    snapshot: 6-edit
    status: edited
  files:
    concepts/mining.md: |
      ---
      type: concept
      tags: [bitcoin, hardware]
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Pools

      They share rewards.

      They take a fee.

      ## Hash rate

      It doubles.

      ## Trivia

      None.
- command: edit 'mining#Pools' --after 'Hash rate'
  exit_code: 0
  json:
    after: {bytes: 241, lines: 21}
    before: {bytes: 241, lines: 21}
    changed: [concepts/mining.md]
    faults: []
    ok: true
    path: concepts/mining.md
    replaced: 0
    rung: ok
    snapshot: 7-edit
    status: edited
  files:
    concepts/mining.md: |
      ---
      type: concept
      tags: [bitcoin, hardware]
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Pools

      They share rewards.

      They take a fee.

      ## Trivia

      None.
- command: edit 'mining#Trivia' --delete
  exit_code: 0
  json:
    after: {bytes: 224, lines: 18}
    before: {bytes: 241, lines: 21}
    changed: [concepts/mining.md]
    faults: []
    ok: true
    path: concepts/mining.md
    replaced: 0
    rung: ok
    snapshot: 8-edit
    status: edited
  files:
    concepts/mining.md: |+
      ---
      type: concept
      tags: [bitcoin, hardware]
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Pools

      They share rewards.

      They take a fee.

- command: edit mining --set status=draft --unset type
  exit_code: 0
  json:
    after: {bytes: 224, lines: 18}
    before: {bytes: 224, lines: 18}
    changed: [concepts/mining.md]
    faults: []
    ok: true
    path: concepts/mining.md
    replaced: 0
    rung: ok
    snapshot: 9-edit
    status: edited
  files:
    concepts/mining.md: |+
      ---
      tags: [bitcoin, hardware]
      status: draft
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Pools

      They share rewards.

      They take a fee.

- command: edit mining
  exit_code: 2
  json: {next: <text>, ok: false, reason: <text>}
- command: index
  exit_code: 0
  json:
    added: [concepts/mining.md, concepts/pow.md, wallet.md]
    ok: true
    rung: ok
    updated: [index.md]
  files:
    index.md: |
      # Index

      <!-- wikitool index: start. Text outside these markers is kept. -->

      ## Pages

      - [[wallet|Wallets]]

      ## concepts

      - [[concepts/mining|Mining]]
      - [[concepts/pow|PoW]]

      <!-- wikitool index: end -->
- command: log 'ingest | Mining'
  exit_code: 0
  json:
    created: [concepts/mining.md, concepts/pow.md, wallet.md]
    deleted: []
    ok: true
    path: log.md
    renamed: []
    rung: ok
    updated: []
  files:
    log.md: |
      # Log

      ## [<time>] ingest | Mining

      - Created: `concepts/mining.md`, `concepts/pow.md`, `wallet.md`
- command: log
  exit_code: 0
  json:
    entries:
    - |-
      ## [<time>] ingest | Mining

      - Created: `concepts/mining.md`, `concepts/pow.md`, `wallet.md`
    ok: true
    rung: ok
- command: mv concepts/mining topics/bitcoin-mining
  exit_code: 0
  json:
    from: concepts/mining.md
    left: []
    links: 3
    ok: true
    pages: [concepts/pow.md, index.md, wallet.md]
    rung: ok
    to: topics/bitcoin-mining.md
  files:
    concepts/mining.md: null
    concepts/pow.md: |
      ---
      tags: [work]
      ---
      # PoW

      See [[bitcoin-mining#Pools]].
    index.md: |
      # Index

      <!-- wikitool index: start. Text outside these markers is kept. -->

      ## Pages

      - [[wallet|Wallets]]

      ## concepts

      - [[topics/bitcoin-mining|Mining]]
      - [[concepts/pow|PoW]]

      <!-- wikitool index: end -->
    topics/bitcoin-mining.md: |+
      ---
      tags: [bitcoin, hardware]
      status: draft
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Pools

      They share rewards.

      They take a fee.

    wallet.md: |
      # Wallets

      [Rate](topics/bitcoin-mining.md#hash-rate)
- command: mv 'bitcoin-mining#Pools' 'bitcoin-mining#Mining pools'
  exit_code: 0
  json:
    from: topics/bitcoin-mining.md#Pools
    left: []
    links: 1
    ok: true
    pages: [concepts/pow.md]
    rung: ok
    to: topics/bitcoin-mining.md#Mining pools
  files:
    concepts/pow.md: |
      ---
      tags: [work]
      ---
      # PoW

      See [[bitcoin-mining#Mining pools]].
    topics/bitcoin-mining.md: |+
      ---
      tags: [bitcoin, hardware]
      status: draft
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Mining pools

      They share rewards.

      They take a fee.

- command: mv topics archive
  exit_code: 0
  json:
    from: topics
    left: []
    links: 2
    ok: true
    pages: [index.md, wallet.md]
    rung: ok
    to: archive
  files:
    archive/bitcoin-mining.md: |+
      ---
      tags: [bitcoin, hardware]
      status: draft
      ---
      # Mining

      Miners find a block every about ten minutes. See [[pow]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Mining pools

      They share rewards.

      They take a fee.

    index.md: |
      # Index

      <!-- wikitool index: start. Text outside these markers is kept. -->

      ## Pages

      - [[wallet|Wallets]]

      ## concepts

      - [[archive/bitcoin-mining|Mining]]
      - [[concepts/pow|PoW]]

      <!-- wikitool index: end -->
    topics/bitcoin-mining.md: null
    wallet.md: |
      # Wallets

      [Rate](archive/bitcoin-mining.md#hash-rate)
- command: mv wallet concepts/pow
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: merge pow bitcoin-mining
  exit_code: 0
  json:
    after: {bytes: 293, lines: 21}
    before: {bytes: 231, lines: 18}
    doubles:
    - {detail: links to its own page, line: 7, path: archive/bitcoin-mining.md}
    dropped: {}
    faults: []
    from: concepts/pow.md
    into: archive/bitcoin-mining.md
    left: []
    links: 2
    ok: true
    pages: [index.md]
    path: archive/bitcoin-mining.md
    rung: ok
    snapshot: 13-merge
  files:
    archive/bitcoin-mining.md: |
      ---
      tags: [bitcoin, hardware, work]
      status: draft
      ---
      # Mining

      Miners find a block every about ten minutes. See [[bitcoin-mining]] and [the wallet](../wallet.md).

      ## Hash rate

      It doubles.

      ## Mining pools

      They share rewards.

      They take a fee.

      ## PoW

      See [[bitcoin-mining#Mining pools]].
    concepts/pow.md: null
    index.md: |
      # Index

      <!-- wikitool index: start. Text outside these markers is kept. -->

      ## Pages

      - [[wallet|Wallets]]

      ## concepts

      - [[archive/bitcoin-mining|Mining]]

      <!-- wikitool index: end -->
- command: merge wallet wallet
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: rm wallet
  exit_code: 0
  json:
    broken:
    - {line: 7, path: archive/bitcoin-mining.md, target: wallet.md}
    - {line: 7, path: index.md, target: wallet.md}
    deleted: [wallet.md]
    ok: true
    rung: ok
    snapshot: 14-rm
  files: {wallet.md: null}
- command: rm wallet
  exit_code: 1
  json:
    next: <text>
    ok: false
    reason: <text>
    rung: ok
    suggestions: []
- command: restore
  exit_code: 0
  json:
    ok: true
    rung: ok
    snapshots:
    - {at: <number>, files: 13, id: 14-rm, kind: rm, label: <text>}
    - {at: <number>, files: 3, id: 13-merge, kind: merge, label: <text>}
    - {at: <number>, files: 4, id: 12-mv, kind: mv, label: <text>}
    - {at: <number>, files: 2, id: 11-mv, kind: mv, label: <text>}
    - {at: <number>, files: 5, id: 10-mv, kind: mv, label: <text>}
    - {at: <number>, files: 1, id: 9-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 8-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 7-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 6-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 5-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 4-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 3-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 2-edit, kind: edit, label: <text>}
    - {at: <number>, files: 1, id: 1-write, kind: write, label: <text>}
- command: restore 14-rm wallet.md
  exit_code: 0
  json:
    changed: [wallet.md]
    kept: []
    ok: true
    overruled: []
    rung: ok
    saved: 15-restore
    snapshot: 14-rm
  files:
    wallet.md: |
      # Wallets

      [Rate](archive/bitcoin-mining.md#hash-rate)
- command: restore 999
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: read wallet
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 1
      last: 3
      lines: 3
      path: wallet.md
      text: |
        # Wallets

        [Rate](archive/bitcoin-mining.md#hash-rate)
    rung: ok
- command: write wallet --replace
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
stored:
  journal call:
    $.at: float
    $.budget_needed: int
    $.failed: bool
    $.label: str
    $.mark: str
    $.outcome: int
    $.reads: bool
    $.signature: int
    $.spent: int
    $.step: int
    $.what: str
    $.wrote: bool
  ledger:
    journal: CREATE TABLE journal ( id INTEGER PRIMARY KEY, run INT, what TEXT, at REAL, entry TEXT)
    journal_by_run: CREATE INDEX journal_by_run ON journal (run, what)
    notes: CREATE TABLE notes (key TEXT PRIMARY KEY, value TEXT, expires REAL) WITHOUT ROWID
    runs: CREATE TABLE runs ( key INTEGER PRIMARY KEY AUTOINCREMENT, name TEXT, agent TEXT, state TEXT,
      settings TEXT, at REAL, UNIQUE (name, agent))
    seen: CREATE TABLE seen ( run INT, hash INT, value INT, PRIMARY KEY (run, hash)) WITHOUT ROWID
    sqlite_sequence: CREATE TABLE sqlite_sequence(name,seq)
    user_version: '1'
  note baseline:
    $.hashes.*: int
    $.ingested: list
    $.run_start: bool
  note cited-sources:
    $: list
  note generated-index-text:
    $.N: int
  note known-pages:
    $.*: int
  note logged-link-keys:
    $.*.N: str
  note logged-pages:
    $.*: int
  note work:
    $.after.*: int
    $.before.*: int
    $.moves: dict
    $.moves.*: str
    $.run: str
  private.json:
    $.ignored.N: str
    $.marked: dict
    $.versions: dict
  run settings:
    $.approval: str
    $.budget.calls: int
    $.budget.idle_minutes: int
    $.budget.mode: str
    $.budget.near_repeats: int
    $.budget.repeats: int
    $.budget.stale: int
    $.budget.steps: int
    $.budget.wait_minutes: int
    $.budget.window: int
    $.checks: dict
  run state:
    $.active_at: float
    $.calls: int
    $.edited_files: list
    $.edited_files.N: int
    $.edits: int
    $.failures: list
    $.kind: str
    $.learned: bool
    $.native: bool
    $.near_repeats.N.N: int
    $.news_at: float
    $.over_limit: bool
    $.repeats.N.N: int
    $.resting: float
    $.rung: str
    $.signal: str
    $.spent: int
    $.step_answered_at: float
    $.step_cleared: bool
    $.step_counted: bool
    $.step_id: NoneType
    $.step_marked: bool
    $.step_size: int
    $.steps: int
    $.total_waited: float
    $.unanswered: int
    $.waited: float
    $.window: str
    $.writes: int
  snapshot:
    file name: N-edit.zip | N-merge.zip | N-mv.zip | N-restore.zip | N-rm.zip | N-write.zip | objects
    member name: N | snapshot.json
  snapshot.json:
    $.at: float
    $.commit: NoneType
    $.deleted: list
    $.deleted.N: str
    $.format: int
    $.id: str
    $.kind: str
    $.label: str
    $.objects: list
    $.objects.N.N: str
    $.only: NoneType
    $.only.N: str
    $.run: str
    $.saved: list
    $.saved.N: str
    $.skipped: list
