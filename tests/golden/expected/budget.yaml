steps:
- command: status
  exit_code: 0
  json:
    budget: 60
    calls: 0
    holds: []
    kind: null
    milestones: 0
    mode: enforce
    nothing_new: 0
    ok: true
    overrides: 0
    plan_spent: false
    recalibrate: false
    rejected: []
    run: agent
    rung: ok
    signal: null
    spent: 0
    steps: 0
- command: check
  exit_code: 1
  json:
    checks:
    - {exit: 1, name: draft, ok: false, output: ''}
    ok: false
    rung: ok
- command: check missing
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
- command: write draft
  exit_code: 0
  json:
    after: {bytes: 8, lines: 1}
    before: null
    faults: []
    ok: true
    path: draft.md
    rung: ok
    snapshot: null
    status: created
  files:
    draft.md: |
      # Draft
- command: check draft
  exit_code: 0
  json:
    checks:
    - {exit: 0, name: draft, ok: true, output: ''}
    ok: true
    rung: ok
- command: write scratch
  exit_code: 0
  json:
    after: {bytes: 10, lines: 1}
    before: null
    faults: []
    ok: true
    path: scratch.md
    rung: ok
    snapshot: null
    status: created
  files:
    scratch.md: |
      # Scratch
- command: read page
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: ok
- command: read page
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: ok
- command: read page
  exit_code: 0
  json:
    notices: [wikitool notice <text>]
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: notice
- command: read page
  exit_code: 0
  json:
    notices: [wikitool notice <text>]
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: notice
- command: read page
  exit_code: 43
  json: {gate: budget, kind: loop, next: <text>, ok: false, reason: <text>, run: agent, rung: replan,
    signal: exact-repeat}
- command: plan 'Reading again did not help'
  exit_code: 0
  json: {ok: true, restarted: true, rung: ok}
- command: read page
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: ok
- command: read page
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: ok
- command: read page
  exit_code: 0
  json:
    notices: [wikitool notice <text>]
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: notice
- command: read page
  exit_code: 0
  json:
    notices: [wikitool notice <text>]
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: page.md
      text: |
        # Page
    rung: notice
- command: read page
  exit_code: 43
  json: {gate: budget, kind: loop, next: <text>, ok: false, reason: <text>, run: agent, rung: ask, signal: exact-repeat}
- command: read page
  exit_code: 43
  json: {gate: budget, kind: loop, next: <text>, ok: false, reason: <text>, run: agent, rung: ask, signal: exact-repeat}
- command: read page
  exit_code: 43
  json: {gate: budget, kind: loop, next: <text>, ok: false, reason: <text>, run: agent, rung: ask, signal: exact-repeat}
- command: read page
  exit_code: 43
  json: {gate: budget, kind: loop, next: <text>, ok: false, reason: <text>, run: agent, rung: abort, signal: exact-repeat}
- command: status --run agent
  exit_code: 0
  json:
    budget: 60
    calls: 17
    holds: []
    kind: loop
    milestones: 1
    mode: enforce
    nothing_new: 4
    ok: true
    overrides: 0
    plan_spent: true
    recalibrate: false
    rejected: []
    run: agent
    rung: abort
    signal: exact-repeat
    spent: 4
    steps: 17
- command: recall --run agent
  exit_code: 0
  json:
    changed: [write scratch, write draft]
    in_vain: [read page, check]
    milestones: [<text>]
    ok: true
    plan: [Reading again did not help]
    read: [read page]
    rejected: []
- command: status --run missing
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>}
- command: inbox
  exit_code: 0
  json:
    holds: []
    job_runs: []
    offline: <text>
    ok: true
    paused_jobs: []
    published: []
    stopped:
    - {command: wikitool --override-budget "REASON" --run agent, reason: <text>, run: agent, rung: abort,
      since: <number>}
- command: report --run agent --html ../report.html
  exit_code: 0
  json:
    audit:
    - {allowed: false, at: <number>, call: 8, gate: budget, kind: loop, label: <text>, reason: <text>,
      run: agent, rung: replan, signal: exact-repeat, spent: 5, step: 9, what: refusal}
    - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
      run: agent, rung: ask, signal: exact-repeat, spent: 4, step: 14, what: refusal}
    - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
      run: agent, rung: ask, signal: exact-repeat, spent: 4, step: 15, what: refusal}
    - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
      run: agent, rung: ask, signal: exact-repeat, spent: 4, step: 16, what: refusal}
    - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
      run: agent, rung: abort, signal: exact-repeat, spent: 4, step: 17, what: refusal}
    baseline: <text>
    ended_in_tail: 1.0
    ok: true
    problems: []
    runs:
    - calls: 12
      events:
      - {at: <number>, call: 3, label: <text>, spent: 3, step: 3, what: milestone}
      - {at: <number>, call: 7, kind: loop, label: <text>, signal: exact-repeat, spent: 4, step: 7, what: notice}
      - {allowed: false, at: <number>, call: 8, gate: budget, kind: loop, label: <text>, reason: <text>,
        rung: replan, signal: exact-repeat, spent: 5, step: 9, what: refusal}
      - {at: <number>, call: 8, label: <text>, restarts: true, spent: 5, step: 9, what: plan}
      - {at: <number>, call: 11, kind: loop, label: <text>, signal: exact-repeat, spent: 3, step: 12,
        what: notice}
      - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
        rung: ask, signal: exact-repeat, spent: 4, step: 14, what: refusal}
      - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
        rung: ask, signal: exact-repeat, spent: 4, step: 15, what: refusal}
      - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
        rung: ask, signal: exact-repeat, spent: 4, step: 16, what: refusal}
      - {allowed: false, at: <number>, call: 12, gate: budget, kind: loop, label: <text>, reason: <text>,
        rung: abort, signal: exact-repeat, spent: 4, step: 17, what: refusal}
      native: false
      run: agent
      segments:
      - baseline: null
        counted: 3
        milestone: <text>
        refused_under: 3
        rewards: [0.9025, 0.95, 1.0]
        score: 0.9508
        stalled: false
        steps: 3
      - baseline: null
        counted: 9
        milestone: null
        refused_under: 9
        rewards: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
        score: 0.0
        stalled: true
        steps: 9
      stalls:
      - calls: 3
        evidence: [<text>]
        first_call: 6
        kind: loop
        last_call: 8
        limit_call: 9
        reason: <text>
        seconds: <number>
        signal: exact-repeat
        tokens: null
      - calls: 4
        evidence: [<text>]
        first_call: 9
        kind: loop
        last_call: 12
        limit_call: 13
        reason: <text>
        seconds: <number>
        signal: exact-repeat
        tokens: null
      timeline: nnnnnrrrrrrr
    split:
      amnesia: {calls: 0, runs: 0, seconds: null, tokens: null}
      loop: {calls: 7, runs: 1, seconds: <number>, tokens: null}
      no-gradient: {calls: 0, runs: 0, seconds: null, tokens: null}
- command: --override-budget 'Go on' --run agent
  exit_code: 43
  json: {gate: budget, next: <text>, ok: false, reason: <text>, rung: abort}
- command: --override-budget 'Go on' --run agent
  typed: y
  exit_code: 0
  json: {ok: true, run: agent, rung: ok}
- command: read draft
  exit_code: 0
  json:
    ok: true
    pages:
    - first: 1
      last: 1
      lines: 1
      path: draft.md
      text: |
        # Draft
    rung: ok
- command: restore
  exit_code: 0
  json:
    ok: true
    rung: ok
    snapshots:
    - {at: <number>, files: 14, id: 2-abort, kind: abort, label: <text>}
    - {at: <number>, files: 13, id: 1-milestone, kind: milestone, label: <text>}
- command: restore 1-milestone
  exit_code: 0
  json:
    changed: [scratch.md]
    kept: []
    ok: true
    overruled: []
    rung: ok
    saved: 3-restore
    snapshot: 1-milestone
  files: {scratch.md: null}
- command: restore 2-abort
  exit_code: 0
  json:
    changed: [scratch.md]
    kept: []
    ok: true
    overruled: []
    rung: ok
    saved: 4-restore
    snapshot: 2-abort
  files:
    scratch.md: |
      # Scratch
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
  journal milestone:
    $.at: float
    $.label: str
    $.spent: int
    $.step: int
    $.what: str
  journal notice:
    $.at: float
    $.kind: str
    $.label: str
    $.signal: str
    $.spent: int
    $.step: int
    $.what: str
  journal override:
    $.at: float
    $.label: str
    $.restarts: bool
    $.spent: int
    $.step: int
    $.what: str
  journal plan:
    $.at: float
    $.label: str
    $.restarts: bool
    $.spent: int
    $.step: int
    $.what: str
  journal refusal:
    $.allowed: bool
    $.at: float
    $.gate: str
    $.kind: str
    $.label: str
    $.reason: str
    $.rung: str
    $.signal: str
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
  note cited-sources:
    $: list
  note known-pages:
    $.*: int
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
    $.checks.draft: str
  run state:
    $.active_at: float
    $.calls: int
    $.edited_files: list
    $.edited_files.N: int
    $.edits: int
    $.epoch: int
    $.failures: list
    $.failures.N.N: int
    $.forgiving: bool
    $.kind: str
    $.learned: bool
    $.looked_at: float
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
    file name: N-abort-handover.md | N-abort.zip | N-milestone.zip | N-restore.zip | objects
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
