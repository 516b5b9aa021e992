steps:
- command: run nightly
  exit_code: 0
  json:
    at: <number>
    job: nightly
    ok: true
    outcome: skipped
    proposals: []
    published: []
    run: nightly-<run>
    seconds: <number>
    tokens: null
- command: todo
  exit_code: 0
  json:
    more: 0
    ok: true
    rejections: []
    rung: ok
    tasks:
    - {kind: ingest-source, next: <text>, path: raw/paper.txt}
- command: run nightly
  exit_code: 0
  json:
    at: <number>
    job: nightly
    notices: [<text>]
    ok: true
    outcome: completed
    proposals: [unfinished-work-of-job-nightly-<hash>]
    published: []
    run: nightly-<run>
    seconds: <number>
    tokens: null
- command: run nightly
  exit_code: 1
  json:
    at: <number>
    job: nightly
    next: <text>
    ok: false
    outcome: no-progress
    proposals: []
    published: []
    reason: <text>
    run: nightly-<run>
    seconds: <number>
    tokens: null
- command: run nightly
  exit_code: 43
  json:
    at: <number>
    gate: budget
    job: nightly
    next: <text>
    ok: false
    outcome: paused
    proposals: []
    published: []
    reason: <text>
    run: nightly-<run>
    seconds: <number>
    tokens: null
- command: inbox
  exit_code: 0
  json:
    holds:
    - conflicts: []
      message: |-
        Unfinished work of job nightly

        Hand-over from run nightly-<run> (exited 0).
        It made 0 calls and reached 0 milestones.
      proposal: unfinished-work-of-job-nightly-<hash>
      reasons: []
      run: nightly-<run>
      since: <number>
      summary: <text>
      token: <hash>
    job_runs:
    - at: <number>
      job: nightly
      outcome: paused
      proposals: []
      published: []
      run: nightly-<run>
      seconds: <number>
      tokens: null
    - at: <number>
      job: nightly
      outcome: no-progress
      proposals: []
      published: []
      run: nightly-<run>
      seconds: <number>
      tokens: null
    - at: <number>
      job: nightly
      outcome: completed
      proposals: [unfinished-work-of-job-nightly-<hash>]
      published: []
      run: nightly-<run>
      seconds: <number>
      tokens: null
    - at: <number>
      job: nightly
      outcome: skipped
      proposals: []
      published: []
      run: nightly-<run>
      seconds: <number>
      tokens: null
    offline: null
    ok: true
    paused_jobs:
    - {job: nightly, limit: max_unproductive_runs, next: <text>, reason: <text>, since: <number>}
    published: []
    stopped: []
- command: --override-budget Fixed --job nightly
  typed: y
  exit_code: 0
  json: {job: nightly, ok: true, resumed: true}
- label: remote
  value:
    commits:
    - ['Wikitool-Run: run=<hash>', 'Wikitool-Publish: reviewed base=none', A .gitattributes, A .gitignore,
      A AGENTS.md, A index.md, A instructions/edit.md, A instructions/gates.md, A instructions/ingest.md,
      A instructions/lint.md, A instructions/query.md, A log.md, A p/0.md, A p/1.md, A p/10.md, A p/11.md,
      A p/12.md, A p/13.md, A p/2.md, A p/3.md, A p/4.md, A p/5.md, A p/6.md, A p/7.md, A p/8.md, A p/9.md,
      A wikitool.toml]
    refs: [refs/heads/main, refs/heads/wikitool/unfinished-work-of-job-nightly-<hash>, refs/wikitool/state]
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
    $.reads: bool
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
    $.excluded.N: str
    $.files: list
    $.id: str
    $.measured: list
    $.measured.N: str
    $.message: str
    $.paths: list
    $.proposal: str
    $.reasons: list
    $.remote: str
    $.run.N: str
    $.since: float
    $.stays_here: str
    $.summary: str
    $.token: str
    $.typed: NoneType
  note job-run:
    $.at: float
    $.job: str
    $.outcome: str
    $.proposals: list
    $.proposals.N: str
    $.published: list
    $.run: str
    $.seconds: float | int
    $.tokens: NoneType
  note logged-pages:
    $: dict
  note published:
    $: str
  note publisher:
    $: str
  note refused-pieces:
    $: list
  note revert-commit:
    $: str
  note review:
    $.approval: str
    $.base: NoneType | str
    $.branch: str
    $.excluded: list
    $.excluded.N: str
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
  note work:
    $.after.*: int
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
  snapshot:
    file name: N-run.zip
    member name: N | snapshot.json
  snapshot.json:
    $.at: float
    $.commit: str
    $.deleted: list
    $.format: int
    $.id: str
    $.kind: str
    $.label: str
    $.objects: list
    $.only.N: str
    $.run: str
    $.saved.N: str
    $.skipped: list
