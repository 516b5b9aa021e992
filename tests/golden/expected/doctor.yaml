steps:
- command: doctor
  exit_code: 1
  json:
    checks:
    - {check: identity, next: null, status: ok, text: git has a name and an email address}
    - {check: allowlist, next: <text>, status: missing, text: git has no remote named 'origin'}
    - {check: publish, next: <text>, status: missing, text: wikitool.toml is not published}
    - {check: hooks, next: null, status: ok, text: git}
    - {check: jobs, next: <text>, status: note, text: none}
    - {check: notifications, next: <text>, status: note, text: none}
    cron: []
    ok: false
    ready: false
    rung: ok
- command: publish
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: []
      rule: first
      text: <text>
    - paths: [.gitattributes, .gitignore, AGENTS.md, instructions/edit.md, instructions/gates.md, instructions/ingest.md,
        instructions/lint.md, instructions/query.md, wikitool.toml]
      rule: steering
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: publish --confirm <hash>
  typed: y
  exit_code: 0
  json:
    branch: main
    commit: <hash>
    destination: <tmp>/remote.git
    excluded: []
    files: 11
    ok: true
    published: true
    token: <hash>
- command: doctor --remote origin
  exit_code: 0
  json:
    checks:
    - {check: identity, next: null, status: ok, text: git has a name and an email address}
    - {check: allowlist, next: null, status: ok, text: it allows <tmp>/remote.git main}
    - {check: credentials, next: null, status: ok, text: the remote accepts this user for fetch and push}
    - {check: publish, next: null, status: ok, text: 'the wiki is published, and no change here needs
        a review'}
    - {check: hooks, next: null, status: ok, text: git}
    - {check: jobs, next: <text>, status: note, text: none}
    - {check: notifications, next: <text>, status: note, text: none}
    cron: []
    ok: true
    ready: true
    rung: ok
- command: review HEAD
  exit_code: 0
  json:
    offline: null
    ok: true
    review: <text>
    runs:
    - agent: null
      at: <number>
      changes:
      - {kind: new, path: note.md}
      job: null
      outcome: null
      proposals: []
      published: [<hash>]
      run: null
      seconds: null
      sources: []
      tokens: null
stored:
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
  note hold:
    $.branch: str
    $.conflicts: list
    $.excluded: list
    $.files.N: str
    $.id: str
    $.measured: list
    $.message: str
    $.paths: list
    $.proposal: NoneType
    $.reasons.N.paths: list
    $.reasons.N.paths.N: str
    $.reasons.N.rule: str
    $.reasons.N.text: str
    $.remote: str
    $.run.N: str
    $.since: float
    $.stays_here: str
    $.summary: str
    $.token: str
    $.typed: NoneType
  note published:
    $: str
  note publisher:
    $: str
  note refused-pieces:
    $: list
  note review:
    $.approval: str
    $.base: NoneType
    $.branch: str
    $.excluded: list
    $.hold: str
    $.local: NoneType
    $.message: str
    $.paths: list
    $.private: list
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
