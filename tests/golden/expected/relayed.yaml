steps:
- command: publish
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: []
      rule: size
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: publish --confirm <hash>
  exit_code: 0
  json:
    branch: main
    commit: <hash>
    destination: <tmp>/remote.git
    excluded: []
    files: 6
    ok: true
    published: true
    token: <hash>
- label: remote
  value:
    commits:
    - ['Wikitool-Run: run=chat', 'Wikitool-Publish: reviewed base=<hash>', D p/0.md, D p/1.md, D p/2.md,
      D p/3.md, D p/4.md, D p/5.md]
    - ['Wikitool-Run: run=<hash>', 'Wikitool-Publish: reviewed base=none', A .gitattributes, A .gitignore,
      A AGENTS.md, A index.md, A instructions/edit.md, A instructions/gates.md, A instructions/ingest.md,
      A instructions/lint.md, A instructions/query.md, A log.md, A p/0.md, A p/1.md, A p/10.md, A p/11.md,
      A p/12.md, A p/13.md, A p/2.md, A p/3.md, A p/4.md, A p/5.md, A p/6.md, A p/7.md, A p/8.md, A p/9.md,
      A wikitool.toml]
    refs: [refs/heads/main]
stored:
  journal approval:
    $.at: float
    $.by: str
    $.gate: str
    $.label: str
    $.reason: str
    $.spent: int
    $.step: int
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
    $.N.N: float | int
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
