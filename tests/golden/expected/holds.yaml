steps:
- command: inbox --check
  exit_code: 0
  json:
    holds: []
    job_runs: []
    offline: null
    ok: true
    paused_jobs: []
    published: []
    stopped: []
- command: review
  exit_code: 0
  json:
    changes: []
    ok: true
    review: null
    token: null
- command: publish -m 'Delete six'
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
- command: inbox --check --since 3d --remote origin
  exit_code: 1
  json:
    holds:
    - conflicts: []
      message: Delete six
      proposal: null
      reasons:
      - paths: []
        rule: size
        text: <text>
      run: night
      since: <number>
      summary: <text>
      token: <hash>
    job_runs: []
    offline: null
    ok: false
    paused_jobs: []
    published: []
    stopped: []
- command: inbox --since soon
  exit_code: 2
  json: {next: <text>, ok: false, reason: <text>}
- command: status
  exit_code: 0
  json:
    budget: 60
    calls: 1
    holds: [<hash>]
    kind: null
    milestones: 0
    mode: enforce
    nothing_new: 0
    ok: true
    overrides: 0
    plan_spent: false
    recalibrate: false
    rejected: []
    run: night
    rung: ok
    signal: null
    spent: 1
    steps: 1
- command: review <hash>
  exit_code: 0
  json:
    changes:
    - {kind: deleted, path: p/0.md}
    - {kind: deleted, path: p/1.md}
    - {kind: deleted, path: p/2.md}
    - {kind: deleted, path: p/3.md}
    - {kind: deleted, path: p/4.md}
    - {kind: deleted, path: p/5.md}
    differs: null
    ok: true
    proposal: null
    reasons:
    - paths: []
      rule: size
      text: <text>
    review: <text>
    token: <hash>
- command: review <hash> --html ../review.html --remote origin
  exit_code: 0
  json:
    changes:
    - {kind: deleted, path: p/0.md}
    - {kind: deleted, path: p/1.md}
    - {kind: deleted, path: p/2.md}
    - {kind: deleted, path: p/3.md}
    - {kind: deleted, path: p/4.md}
    - {kind: deleted, path: p/5.md}
    differs: null
    ok: true
    proposal: null
    reasons:
    - paths: []
      rule: size
      text: <text>
    review: <text>
    token: <hash>
- command: review <hash>
  exit_code: 1
  json: {next: <text>, ok: false, reason: <text>}
- command: reject <hash> 'Keep them'
  exit_code: 0
  json: {kept: <text>, ok: true, proposal: null, published: false, reason: <text>, rejected: <text>}
  files:
    p/0.md: |
      # Page 0

      Fact 0 of subject 0.
      Fact 1 of subject 0.
      Fact 2 of subject 0.
      Fact 3 of subject 0.
      Fact 4 of subject 0.
    p/1.md: |
      # Page 1

      Fact 0 of subject 1.
      Fact 1 of subject 1.
      Fact 2 of subject 1.
      Fact 3 of subject 1.
      Fact 4 of subject 1.
    p/2.md: |
      # Page 2

      Fact 0 of subject 2.
      Fact 1 of subject 2.
      Fact 2 of subject 2.
      Fact 3 of subject 2.
      Fact 4 of subject 2.
    p/3.md: |
      # Page 3

      Fact 0 of subject 3.
      Fact 1 of subject 3.
      Fact 2 of subject 3.
      Fact 3 of subject 3.
      Fact 4 of subject 3.
    p/4.md: |
      # Page 4

      Fact 0 of subject 4.
      Fact 1 of subject 4.
      Fact 2 of subject 4.
      Fact 3 of subject 4.
      Fact 4 of subject 4.
    p/5.md: |
      # Page 5

      Fact 0 of subject 5.
      Fact 1 of subject 5.
      Fact 2 of subject 5.
      Fact 3 of subject 5.
      Fact 4 of subject 5.
- command: reject <hash> 'Again'
  exit_code: 1
  json:
    next: <text>
    notices: [<text>]
    ok: false
    reason: <text>
- command: recall
  exit_code: 0
  json:
    changed: []
    in_vain: [publish -m Delete six]
    milestones: []
    notices: [<text>]
    ok: true
    plan: []
    read: []
    rejected: [<text>]
- command: review <hash>
  exit_code: 0
  json:
    changes: []
    notices: [<text>]
    ok: true
    review: null
    token: null
- command: publish -m 'Local proposal'
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    notices: [<text>]
    ok: false
    reason: <text>
    reasons:
    - paths: []
      rule: size
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: propose <hash>
  exit_code: 0
  json:
    changed: [p/1.md, p/2.md, p/3.md, p/4.md, p/5.md, p/6.md]
    notices: [<text>]
    ok: true
    proposal: local-proposal-<hash>
    pushed: false
    rung: ok
  files:
    p/1.md: |
      # Page 1

      Fact 0 of subject 1.
      Fact 1 of subject 1.
      Fact 2 of subject 1.
      Fact 3 of subject 1.
      Fact 4 of subject 1.
    p/2.md: |
      # Page 2

      Fact 0 of subject 2.
      Fact 1 of subject 2.
      Fact 2 of subject 2.
      Fact 3 of subject 2.
      Fact 4 of subject 2.
    p/3.md: |
      # Page 3

      Fact 0 of subject 3.
      Fact 1 of subject 3.
      Fact 2 of subject 3.
      Fact 3 of subject 3.
      Fact 4 of subject 3.
    p/4.md: |
      # Page 4

      Fact 0 of subject 4.
      Fact 1 of subject 4.
      Fact 2 of subject 4.
      Fact 3 of subject 4.
      Fact 4 of subject 4.
    p/5.md: |
      # Page 5

      Fact 0 of subject 5.
      Fact 1 of subject 5.
      Fact 2 of subject 5.
      Fact 3 of subject 5.
      Fact 4 of subject 5.
    p/6.md: |
      # Page 6

      Fact 0 of subject 6.
      Fact 1 of subject 6.
      Fact 2 of subject 6.
      Fact 3 of subject 6.
      Fact 4 of subject 6.
- command: propose <hash>
  exit_code: 1
  json:
    next: <text>
    notices: [<text>]
    ok: false
    reason: <text>
    rung: ok
- label: clone with a local proposal
  value:
    commits:
    - ['Wikitool-Run: run=<hash>', 'Wikitool-Publish: reviewed base=none', A .gitattributes, A .gitignore,
      A AGENTS.md, A index.md, A instructions/edit.md, A instructions/gates.md, A instructions/ingest.md,
      A instructions/lint.md, A instructions/query.md, A log.md, A p/0.md, A p/1.md, A p/10.md, A p/11.md,
      A p/12.md, A p/13.md, A p/2.md, A p/3.md, A p/4.md, A p/5.md, A p/6.md, A p/7.md, A p/8.md, A p/9.md,
      A wikitool.toml]
    refs: [refs/heads/main, refs/remotes/origin/main, refs/wikitool/kept/<hash>-1-reject-<hash>, refs/wikitool/kept/<hash>-2-propose-<hash>,
      refs/wikitool/proposals/origin/local-proposal-<hash>]
- command: review
  typed: n
  exit_code: 0
  json:
    changes:
    - {kind: deleted, path: p/1.md}
    - {kind: deleted, path: p/2.md}
    - {kind: deleted, path: p/3.md}
    - {kind: deleted, path: p/4.md}
    - {kind: deleted, path: p/5.md}
    - {kind: deleted, path: p/6.md}
    differs: null
    ok: true
    proposal: local-proposal-<hash>
    reasons:
    - paths: []
      rule: size
      text: <text>
    review: <text>
    token: <hash>
- command: review
  typed: y
  exit_code: 0
  json:
    changes:
    - {kind: deleted, path: p/1.md}
    - {kind: deleted, path: p/2.md}
    - {kind: deleted, path: p/3.md}
    - {kind: deleted, path: p/4.md}
    - {kind: deleted, path: p/5.md}
    - {kind: deleted, path: p/6.md}
    differs: null
    ok: true
    proposal: local-proposal-<hash>
    reasons:
    - paths: []
      rule: size
      text: <text>
    review: <text>
    token: <hash>
- command: publish -m 'Shared proposal'
  exit_code: 41
  json:
    gate: mass-update
    next: <text>
    notices: [<text>]
    ok: false
    reason: <text>
    reasons:
    - paths: []
      rule: size
      text: <text>
    review: <text>
    rung: ok
    token: <hash>
- command: propose <hash>
  exit_code: 0
  json:
    changed: [p/10.md, p/11.md, p/12.md, p/7.md, p/8.md, p/9.md]
    notices: [<text>]
    ok: true
    proposal: shared-proposal-<hash>
    pushed: true
    rung: ok
  files:
    p/10.md: |
      # Page 10

      Fact 0 of subject 10.
      Fact 1 of subject 10.
      Fact 2 of subject 10.
      Fact 3 of subject 10.
      Fact 4 of subject 10.
    p/11.md: |
      # Page 11

      Fact 0 of subject 11.
      Fact 1 of subject 11.
      Fact 2 of subject 11.
      Fact 3 of subject 11.
      Fact 4 of subject 11.
    p/12.md: |
      # Page 12

      Fact 0 of subject 12.
      Fact 1 of subject 12.
      Fact 2 of subject 12.
      Fact 3 of subject 12.
      Fact 4 of subject 12.
    p/7.md: |
      # Page 7

      Fact 0 of subject 7.
      Fact 1 of subject 7.
      Fact 2 of subject 7.
      Fact 3 of subject 7.
      Fact 4 of subject 7.
    p/8.md: |
      # Page 8

      Fact 0 of subject 8.
      Fact 1 of subject 8.
      Fact 2 of subject 8.
      Fact 3 of subject 8.
      Fact 4 of subject 8.
    p/9.md: |
      # Page 9

      Fact 0 of subject 9.
      Fact 1 of subject 9.
      Fact 2 of subject 9.
      Fact 3 of subject 9.
      Fact 4 of subject 9.
- label: remote with a proposal
  value:
    commits:
    - ['Wikitool-Run: run=<hash>', 'Wikitool-Publish: reviewed base=none', A .gitattributes, A .gitignore,
      A AGENTS.md, A index.md, A instructions/edit.md, A instructions/gates.md, A instructions/ingest.md,
      A instructions/lint.md, A instructions/query.md, A log.md, A p/0.md, A p/1.md, A p/10.md, A p/11.md,
      A p/12.md, A p/13.md, A p/2.md, A p/3.md, A p/4.md, A p/5.md, A p/6.md, A p/7.md, A p/8.md, A p/9.md,
      A wikitool.toml]
    refs: [refs/heads/main, refs/heads/wikitool/shared-proposal-<hash>]
- command: inbox
  exit_code: 0
  json:
    holds:
    - conflicts: []
      message: Shared proposal
      proposal: shared-proposal-<hash>
      reasons:
      - paths: []
        rule: size
        text: <text>
      run: null
      since: <number>
      summary: <text>
      token: <hash>
    job_runs: []
    notices: [<text>]
    offline: null
    ok: true
    paused_jobs: []
    published: []
    stopped: []
- command: publish --confirm <hash>
  typed: y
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
  files: {p/10.md: null, p/11.md: null, p/12.md: null, p/7.md: null, p/8.md: null, p/9.md: null}
- label: remote after the approval
  value:
    commits:
    - ['Wikitool-Run: run=call-17', 'Wikitool-Publish: reviewed base=<hash>', D p/10.md, D p/11.md, D
        p/12.md, D p/7.md, D p/8.md, D p/9.md]
    - ['Wikitool-Run: run=<hash>', 'Wikitool-Publish: reviewed base=none', A .gitattributes, A .gitignore,
      A AGENTS.md, A index.md, A instructions/edit.md, A instructions/gates.md, A instructions/ingest.md,
      A instructions/lint.md, A instructions/query.md, A log.md, A p/0.md, A p/1.md, A p/10.md, A p/11.md,
      A p/12.md, A p/13.md, A p/2.md, A p/3.md, A p/4.md, A p/5.md, A p/6.md, A p/7.md, A p/8.md, A p/9.md,
      A wikitool.toml]
    refs: [refs/heads/main, refs/wikitool/closed/shared-proposal-<hash>]
- command: inbox
  exit_code: 0
  json:
    holds:
    - conflicts: []
      message: Local proposal
      proposal: local-proposal-<hash>
      reasons:
      - paths: []
        rule: size
        text: <text>
      run: call-14
      since: <number>
      summary: <text>
      token: <hash>
    job_runs: []
    notices: [<text>]
    offline: null
    ok: true
    paused_jobs: []
    published: []
    stopped: []
- command: report
  exit_code: 0
  json:
    audit:
    - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, run: <hash>, spent: 1,
      step: 1, what: refusal}
    - {at: <number>, by: terminal, call: 0, gate: mass-update, label: <text>, reason: <text>, run: a person,
      what: approval}
    - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, run: night, spent: 1,
      step: 1, what: refusal}
    - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, run: call-14, spent: 1,
      step: 1, what: refusal}
    - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, run: call-17, spent: 1,
      step: 1, what: refusal}
    baseline: <text>
    ended_in_tail: 0.0
    notices: [<text>]
    ok: true
    problems: []
    runs:
    - calls: 1
      events:
      - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, spent: 1, step: 1, what: refusal}
      - {at: <number>, call: 1, label: <text>, spent: 1, step: 1, what: milestone}
      native: false
      run: <hash>
      segments:
      - baseline: null
        counted: 1
        milestone: <text>
        refused_under: 1
        rewards: [1.0]
        score: 1.0
        stalled: false
        steps: 1
      stalls: []
      timeline: n
    - calls: 1
      events:
      - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, spent: 1, step: 1, what: refusal}
      - {at: <number>, call: 1, label: <text>, spent: 1, step: 1, what: rejection}
      native: false
      run: night
      segments:
      - baseline: 1.0
        counted: 1
        milestone: null
        refused_under: 1
        rewards: [0.0]
        score: 0.0
        stalled: false
        steps: 1
      stalls: []
      timeline: n
    - calls: 1
      events:
      - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, spent: 1, step: 1, what: refusal}
      native: false
      run: call-14
      segments:
      - baseline: 0.5
        counted: 1
        milestone: null
        refused_under: 1
        rewards: [0.0]
        score: 0.0
        stalled: false
        steps: 1
      stalls: []
      timeline: n
    - calls: 1
      events:
      - {at: <number>, call: 1, label: <text>, spent: 1, step: 1, what: milestone}
      native: false
      run: call-15
      segments:
      - baseline: 0.3333
        counted: 1
        milestone: <text>
        refused_under: 1
        rewards: [1.0]
        score: 1.0
        stalled: false
        steps: 1
      stalls: []
      timeline: n
    - calls: 1
      events: []
      native: false
      run: call-16
      segments:
      - baseline: 0.5
        counted: 1
        milestone: null
        refused_under: 1
        rewards: [0.0]
        score: 0.0
        stalled: false
        steps: 1
      stalls: []
      timeline: n
    - calls: 1
      events:
      - {at: <number>, call: 0, gate: mass-update, label: <text>, reason: <text>, spent: 1, step: 1, what: refusal}
      native: false
      run: call-17
      segments:
      - baseline: 0.4
        counted: 1
        milestone: null
        refused_under: 1
        rewards: [0.0]
        score: 0.0
        stalled: false
        steps: 1
      stalls: []
      timeline: n
    - calls: 1
      events:
      - {at: <number>, call: 1, label: <text>, spent: 1, step: 1, what: milestone}
      native: false
      run: call-18
      segments:
      - baseline: 0.3333
        counted: 1
        milestone: <text>
        refused_under: 1
        rewards: [1.0]
        score: 1.0
        stalled: false
        steps: 1
      stalls: []
      timeline: n
    split:
      amnesia: {calls: 0, runs: 0, seconds: null, tokens: null}
      loop: {calls: 0, runs: 0, seconds: null, tokens: null}
      no-gradient: {calls: 0, runs: 0, seconds: null, tokens: null}
- label: notifications
  value:
  - {event: hold, run: <hash>, text: <text>, token: <hash>}
  - {event: hold, run: night, text: <text>, token: <hash>}
  - {event: hold, run: call-14, text: <text>, token: <hash>}
  - {event: hold, run: call-17, text: <text>, token: <hash>}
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
  journal rejected:
    $.at: float
    $.label: str
    $.reason: str
    $.spent: int
    $.step: int
    $.what: str
  journal rejection:
    $.at: float
    $.label: str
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
    $.files: list
    $.files.N: str
    $.id: str
    $.measured: list
    $.measured.N: str
    $.message: str
    $.paths: list
    $.proposal: NoneType | str
    $.reasons.N.paths: list
    $.reasons.N.rule: str
    $.reasons.N.text: str
    $.remote: str
    $.run: NoneType
    $.run.N: str
    $.since: float | int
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
    $.N.N: float | int
  note rejection:
    $.at: float
    $.local_only: bool
    $.message: str
    $.name: str
    $.reason: str
  note reported-rejections:
    $.N: float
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
    $.run: NoneType
    $.run.N: str
    $.spent: bool
    $.stays_here: str
    $.tree: str
    $.typed: NoneType | str
  note settled:
    $.outcome: str
    $.proposal: NoneType | str
  note unheard:
    $.N: str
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
    $.notify: str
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
    file name: N-milestone.zip | N-propose.zip | N-reject.zip
    member name: snapshot.json
  snapshot.json:
    $.at: float
    $.commit: str
    $.deleted: list
    $.deleted.N: str
    $.format: int
    $.id: str
    $.kind: str
    $.label: str
    $.objects: list
    $.only: NoneType
    $.only.N: str
    $.run: str
    $.saved: list
    $.skipped: list
