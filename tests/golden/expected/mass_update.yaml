steps:
- command: publish --dry-run
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: [keys.md]
      rule: secret
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: publish --dry-run
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: [AGENTS.md]
      rule: steering
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: publish --dry-run
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: [wikitool.toml]
      rule: steering
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: publish --dry-run
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: [run.sh]
      rule: foreign
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: ingest private/pay.md
  exit_code: 0
  json:
    failed: []
    notices: [<text>]
    ok: true
    rung: ok
    sources:
    - bytes: 25
      cited_by: []
      doubts: []
      file: private/pay.md
      lines: 3
      outline:
      - {bytes: 25, first: 1, heading: Pay, last: 3, level: 1}
      passage_count: null
      passages: []
      proposal: null
      related: [private/pay.md]
      replaces: null
      sha256: <hash>
      snapshot: null
      source: raw/pay.md
      status: added
      text: raw/pay.md
  files:
    raw/pay.md: |
      # Pay

      A private figure.
- command: mv private/pay pay
  exit_code: 0
  json:
    from: private/pay.md
    left: []
    links: 0
    notices: [<text>]
    ok: true
    pages: []
    rung: ok
    to: pay.md
  files:
    pay.md: |
      # Pay

      A private figure.
    private/pay.md: null
- command: publish --dry-run
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: [pay.md, raw/pay.md]
      rule: private
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
stored:
  ingested.jsonl:
    $.N.*: str
    $.N.converter: int
    $.N.date: str
    $.N.name: str
    $.N.origin: str
  journal approval:
    $.at: float
    $.by: str
    $.gate: str
    $.label: str
    $.reason: str
    $.what: str
  journal call:
    $.at: float
    $.budget_needed: int
    $.failed: bool
    $.label: str
    $.mark: str
    $.outcome: int
    $.signature: int
    $.spent: int
    $.step: int
    $.what: str
    $.wrote: bool
  journal milestone:
    $.at: float
    $.label: str
    $.spent: int
    $.step: int
    $.what: str
  journal refusal:
    $.at: float
    $.gate: str
    $.label: str
    $.reason: str
    $.spent: int
    $.step: int
    $.what: str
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
    $.hashes: dict
    $.hashes.*: int
    $.ingested: list
    $.run_start: bool
  note cited-sources:
    $: list
  note published:
    $: str
  note publisher:
    $: str
  note refused-pieces:
    $: list
  note review:
    $.approval: str
    $.base: NoneType | str
    $.branch: str
    $.excluded: list
    $.hold: str
    $.local: NoneType | str
    $.message: str
    $.paths: list
    $.private: list
    $.private.N: str
    $.remote: str
    $.review: str
    $.run.N: str
    $.spent: bool
    $.stays_here: str
    $.tree: str
    $.typed: NoneType
  note settled:
    $.outcome: str
    $.proposal: NoneType
  note work:
    $.after.*: int
    $.before.*: int
    $.moves: dict
    $.moves.*: str
    $.run: str
  private.json:
    $.ignored.N: str
    $.marked: dict
    $.marked.*: float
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
    $.epoch: int
    $.failures: list
    $.forgiving: bool
    $.kind: str
    $.learned: bool
    $.milestones: int
    $.native: bool
    $.near_repeats: list
    $.near_repeats.N.N: int
    $.news_at: float
    $.over_limit: bool
    $.plan_spent: bool
    $.reason: str
    $.recent_compactions: int
    $.refused: int
    $.repeats: list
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
