steps:
- command: ingest ../talk.html
  exit_code: 0
  json:
    failed: []
    ok: true
    rung: ok
    sources:
    - bytes: 42
      cited_by: []
      doubts: []
      file: ../talk.html
      lines: 7
      outline:
      - {bytes: 19, first: 5, heading: Talk, last: 7, level: 1}
      passage_count: null
      passages: []
      proposal: null
      related: []
      replaces: null
      sha256: <hash>
      snapshot: null
      source: raw/talk.html
      status: added
      text: raw/talk.html.md
  files:
    raw/ingested.jsonl: |
      {"name": "talk.html", "sha256": "<hash>", "origin": "<hash>", "date": "<time>", "converter": 3}
    raw/talk.html: <text>
    raw/talk.html.md: |
      ---
      title: "Talk"
      ---

      # Talk

      On mining.
- command: ingest ../talk.html
  exit_code: 0
  json:
    failed: []
    ok: true
    rung: ok
    sources:
    - bytes: 42
      cited_by: []
      doubts: []
      file: ../talk.html
      lines: 7
      outline:
      - {bytes: 19, first: 5, heading: Talk, last: 7, level: 1}
      passage_count: null
      passages: []
      proposal: null
      related: []
      replaces: null
      sha256: <hash>
      snapshot: null
      source: raw/talk.html
      status: known
      text: raw/talk.html.md
- command: ingest - --name notes.txt
  exit_code: 0
  json:
    failed: []
    ok: true
    rung: ok
    sources:
    - bytes: 18
      cited_by: []
      doubts: []
      file: '-'
      lines: 1
      outline: []
      passage_count: null
      passages: []
      proposal: null
      related: []
      replaces: null
      sha256: <hash>
      snapshot: null
      source: raw/notes.txt
      status: added
      text: raw/notes.txt.md
  files:
    raw/ingested.jsonl: |
      {"name": "talk.html", "sha256": "<hash>", "origin": "<hash>", "date": "<time>", "converter": 3}
      {"name": "notes.txt", "sha256": "<hash>", "origin": "<hash>", "date": "<time>", "converter": 3}
    raw/notes.txt: |
      Notes on wallets.
    raw/notes.txt.md: |
      Notes on wallets.
- command: ingest missing.pdf
  exit_code: 1
  json:
    failed:
    - {file: missing.pdf, next: <text>, reason: <text>}
    ok: false
    rung: ok
    sources: []
- command: ls concepts
  exit_code: 0
  json:
    files:
    - {path: concepts/mining.md, title: Mining}
    folder: concepts/
    folders: []
    more: false
    ok: true
    rung: ok
    total: 1
- command: ls raw -n 1
  exit_code: 0
  json:
    files:
    - {path: raw/ingested.jsonl, title: ''}
    folder: raw/
    folders: []
    more: true
    ok: true
    rung: ok
    total: 5
- command: ls missing
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: read mining
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 1
      last: 19
      lines: 19
      path: concepts/mining.md
      text: |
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
    rung: ok
- command: read 'mining#Pools' wallet:1-1
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 13
      last: 16
      lines: 19
      path: concepts/mining.md
      text: |+
        ## Pools

        They share rewards.

    - first: 1
      last: 1
      lines: 3
      path: wallet.md
      text: |
        # Wallet
    rung: ok
- command: read mining --lines 5-7
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 5
      last: 7
      lines: 19
      path: concepts/mining.md
      text: |
        # Mining

        Miners find a block every ten minutes. See [[pow]] and [the wallet](../wallet.md).
    rung: ok
- command: read mining --outline
  exit_code: 0
  json:
    ok: true
    pages:
    - bytes: 205
      lines: 19
      outline:
      - {bytes: 167, first: 5, heading: Mining, last: 19, level: 1}
      - {bytes: 25, first: 9, heading: Hash rate, last: 12, level: 2}
      - {bytes: 31, first: 13, heading: Pools, last: 16, level: 2}
      - {bytes: 17, first: 17, heading: Trivia, last: 19, level: 2}
      path: concepts/mining.md
    rung: ok
- command: read minning
  exit_code: 1
  json:
    next: <text>
    ok: false
    reason: <text>
    rung: ok
    suggestions: [concepts/mining.md]
- command: read 'mining#Missing'
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: read ../talk.html
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: search miners
  exit_code: 0
  json:
    more: false
    ok: true
    partial: false
    results:
    - {heading: Mining, line: 7, path: concepts/mining.md, snippet: Miners find a block every ten minutes.
        See pow and the wallet., title: Mining}
    rung: ok
- command: search '"ten minutes"' --folder concepts -n 1
  exit_code: 0
  json:
    more: false
    ok: true
    partial: false
    results:
    - {heading: Mining, line: 7, path: concepts/mining.md, snippet: Miners find a block every ten minutes.
        See pow and the wallet., title: Mining}
    rung: ok
- command: search --exact '[[mining'
  exit_code: 0
  json:
    more: false
    ok: true
    partial: false
    results:
    - {heading: '', line: 3, path: wallet.md, snippet: '[[mining#Pools]]', title: Wallet}
    rung: ok
- command: search --tag bitcoin --type concept --where type=concept
  exit_code: 0
  json:
    more: false
    ok: true
    partial: false
    results:
    - {heading: '', line: 1, path: concepts/mining.md, snippet: '', title: Mining}
    rung: ok
- command: search zebra
  exit_code: 0
  json:
    more: false
    ok: true
    partial: false
    results: []
    rung: ok
- command: links mining
  exit_code: 0
  json:
    broken:
    - {kind: missing-page, line: 7, target: pow}
    in:
    - {line: 3, path: wallet.md}
    ok: true
    out:
    - {line: 7, path: wallet.md}
    path: concepts/mining.md
    rung: ok
- command: links 'mining#Pools'
  exit_code: 0
  json:
    broken: []
    heading: Pools
    in:
    - {line: 3, path: wallet.md}
    ok: true
    out: []
    path: concepts/mining.md
    rung: ok
- command: links missing
  exit_code: 1
  json:
    next: <text>
    ok: false
    reason: <text>
    rung: ok
    suggestions: [concepts/mining.md]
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
    $.ingested.N: str
    $.run_start: bool
  note cited-sources:
    $: list
  note known-pages:
    $.*: int
  note work:
    $.after: dict
    $.after.*: int
    $.before: dict
    $.before.*: int
    $.moves: dict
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
