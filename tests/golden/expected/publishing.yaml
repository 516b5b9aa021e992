steps:
- command: publish
  exit_code: 42
  json: {gate: publish-remote, next: <text>, ok: false, reason: <text>, rung: ok}
- command: publish
  exit_code: 42
  json: {gate: publish-remote, next: <text>, ok: false, reason: <text>, rung: ok}
- command: sync
  exit_code: 42
  json: {gate: publish-remote, next: <text>, ok: false, reason: <text>, rung: ok}
- command: inbox
  exit_code: 0
  json:
    holds: []
    job_runs: []
    offline: <text>
    ok: true
    paused_jobs: []
    published: []
    stopped: []
- command: publish -m 'First pages'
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
  exit_code: 41
  json: {gate: mass-update, next: <text>, ok: false, reason: <text>, rung: ok}
- command: publish --confirm <hash>
  typed: n
  exit_code: 41
  json: {gate: mass-update, next: <text>, ok: false, reason: <text>}
- command: publish --confirm <hash>
  typed: y
  exit_code: 0
  json:
    branch: main
    commit: <hash>
    destination: <tmp>/remote.git
    excluded: []
    files: 25
    ok: true
    published: true
    token: <hash>
- command: publish --confirm <hash>
  typed: y
  exit_code: 41
  json: {gate: mass-update, next: <text>, ok: false, reason: <text>}
- command: publish
  exit_code: 0
  json:
    excluded: []
    ok: true
    published: false
    rung: ok
- command: diff
  exit_code: 0
  json:
    changes:
    - {kind: text, path: p/0.md}
    - {kind: text, path: p/1.md}
    diff: <text>
    ok: true
    reasons: []
    rung: ok
- command: diff p/0.md
  exit_code: 0
  json:
    changes:
    - {kind: text, path: p/0.md}
    diff: <text>
    ok: true
    reasons: []
    rung: ok
- command: publish --dry-run
  exit_code: 0
  json:
    excluded: []
    ok: true
    published: false
    review: <text>
    rung: ok
- command: publish p/0.md -m 'One page' --remote origin
  exit_code: 0
  json:
    branch: main
    commit: <hash>
    destination: <tmp>/remote.git
    excluded: []
    files: 1
    ok: true
    published: true
    rung: ok
    token: null
- command: publish --remote missing
  exit_code: 42
  json: {gate: publish-remote, next: <text>, ok: false, reason: <text>, rung: ok}
- command: publish
  exit_code: 0
  json:
    branch: main
    commit: <hash>
    destination: <tmp>/remote.git
    excluded: []
    files: 1
    ok: true
    published: true
    rung: ok
    token: null
- command: undo
  exit_code: 0
  json:
    changed: [p/1.md]
    commit: <hash>
    conflicts: []
    kept: []
    ok: true
    rung: ok
    snapshot: 1-undo
  files:
    p/1.md: |
      # Page 1

      Fact 0 of subject 1.
      Fact 1 of subject 1.
      Fact 2 of subject 1.
      Fact 3 of subject 1.
      Fact 4 of subject 1.
- command: undo no-such-commit
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: publish -m 'Undo'
  exit_code: 0
  json:
    branch: main
    commit: <hash>
    destination: <tmp>/remote.git
    excluded: []
    files: 1
    ok: true
    published: true
    rung: ok
    token: null
- command: publish
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: sync --remote origin
  exit_code: 1
  json:
    changed: [p/2.md, p/3.md]
    conflicts: [p/3.md]
    next: <text>
    ok: false
    reason: <text>
    rung: ok
  files:
    p/2.md: |
      # Page 2

      Fact 0 of subject 2.
      Fact 1 of subject 2.
      Fact 2 of subject 2.
      Fact 3 of subject 2.
      Fact 4 of subject 2.
      Their edit.
    p/3.md: |
      # Page 3

      Fact 0 of subject 3.
      Fact 1 of subject 3.
      Fact 2 of subject 3.
      Fact 3 of subject 3.
      Fact 4 of subject 3.
      <<<<<<< yours
      Our edit.
      =======
      Their edit.
      >>>>>>> theirs
- command: publish
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    ok: false
    reason: <text>
    reasons:
    - paths: [p/3.md]
      rule: foreign
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: publish -m 'Resolve'
  exit_code: 0
  json:
    branch: main
    commit: <hash>
    destination: <tmp>/remote.git
    excluded: []
    files: 1
    ok: true
    published: true
    rung: ok
    token: null
- command: sync
  exit_code: 0
  json:
    changed: []
    conflicts: []
    ok: true
    rung: ok
- command: verify HEAD~1 HEAD --folder . --branch main
  exit_code: 0
  json:
    changes:
    - {kind: text, path: p/3.md}
    ok: true
    publishes: 1
    reasons: []
- command: verify HEAD no-such-commit
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>}
- label: remote
  value:
    commits:
    - ['Wikitool-Run: run=call-20', 'Wikitool-Publish: unreviewed base=<hash>', M p/3.md]
    - ['Wikitool-Run: run=<hash>', 'Wikitool-Publish: unreviewed base=<hash>', M p/2.md, M p/3.md]
    - ['Wikitool-Run: run=call-16', 'Wikitool-Publish: unreviewed base=<hash>', M p/1.md]
    - ['Wikitool-Run: run=call-13', 'Wikitool-Publish: unreviewed base=<hash>', M p/1.md]
    - ['Wikitool-Run: run=call-11', 'Wikitool-Publish: unreviewed base=<hash>', M p/0.md]
    - ['Wikitool-Run: run=call-5', 'Wikitool-Publish: reviewed base=none', A .gitattributes, A .gitignore,
      A AGENTS.md, A index.md, A instructions/edit.md, A instructions/gates.md, A instructions/ingest.md,
      A instructions/lint.md, A instructions/query.md, A log.md, A p/0.md, A p/1.md, A p/10.md, A p/11.md,
      A p/12.md, A p/13.md, A p/2.md, A p/3.md, A p/4.md, A p/5.md, A p/6.md, A p/7.md, A p/8.md, A p/9.md,
      A wikitool.toml]
    refs: [refs/heads/main]
- label: clone
  value:
    commits:
    - ['Wikitool-Run: run=call-20', 'Wikitool-Publish: unreviewed base=<hash>', M p/3.md]
    - ['Wikitool-Run: run=<hash>', 'Wikitool-Publish: unreviewed base=<hash>', M p/2.md, M p/3.md]
    - ['Wikitool-Run: run=call-16', 'Wikitool-Publish: unreviewed base=<hash>', M p/1.md]
    - ['Wikitool-Run: run=call-13', 'Wikitool-Publish: unreviewed base=<hash>', M p/1.md]
    - ['Wikitool-Run: run=call-11', 'Wikitool-Publish: unreviewed base=<hash>', M p/0.md]
    - ['Wikitool-Run: run=call-5', 'Wikitool-Publish: reviewed base=none', A .gitattributes, A .gitignore,
      A AGENTS.md, A index.md, A instructions/edit.md, A instructions/gates.md, A instructions/ingest.md,
      A instructions/lint.md, A instructions/query.md, A log.md, A p/0.md, A p/1.md, A p/10.md, A p/11.md,
      A p/12.md, A p/13.md, A p/2.md, A p/3.md, A p/4.md, A p/5.md, A p/6.md, A p/7.md, A p/8.md, A p/9.md,
      A wikitool.toml]
    refs: [refs/heads/main, refs/remotes/origin/main, refs/wikitool/kept/<hash>-1-undo-<hash>, refs/wikitool/tip]
- command: sync
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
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
    $.typed: NoneType | str
  note known-pages:
    $.*: int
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
    $.typed: NoneType | str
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
  snapshot:
    file name: N-sync.zip | N-undo.zip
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
    $.saved: list
    $.saved.N: str
    $.skipped: list
