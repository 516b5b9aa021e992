steps:
- command: replay ../runs
  exit_code: 0
  json:
    ok: true
    problems: []
    rung: ok
    runs:
    - {calls: 3, first_notice: null, first_refusal: null, kind: null, run: healthy, signal: null}
    - {calls: 9, first_notice: 3, first_refusal: 5, kind: loop, run: loop, signal: exact-repeat}
- command: replay missing.json
  exit_code: 1
  json:
    next: <text>
    notices: [<text>]
    ok: false
    problems:
    - {count: 1, file: missing.json, line: null, problem: <text>}
    reason: <text>
    rung: ok
    runs: []
- command: report ../runs
  exit_code: 0
  json:
    audit:
    - {allowed: true, at: <number>, call: 4, gate: budget, kind: loop, label: <text>, reason: <text>,
      run: loop, rung: notice, signal: exact-repeat, spent: 4, step: 5, what: would-refuse}
    baseline: <text>
    ended_in_tail: 0.0
    ok: true
    problems: []
    runs:
    - calls: 3
      events: []
      native: true
      run: healthy
      segments:
      - baseline: null
        counted: 3
        milestone: null
        refused_under: 1
        rewards: [0.0, 0.0, 0.0]
        score: 0.0
        stalled: false
        steps: 3
      stalls: []
      timeline: nnn
    - calls: 9
      events:
      - {at: <number>, call: 3, kind: loop, label: <text>, signal: exact-repeat, spent: 3, step: 3, what: notice}
      - {allowed: true, at: <number>, call: 4, gate: budget, kind: loop, label: <text>, reason: <text>,
        rung: notice, signal: exact-repeat, spent: 4, step: 5, what: would-refuse}
      native: true
      run: loop
      segments:
      - baseline: 0.0
        counted: 9
        milestone: null
        refused_under: 9
        rewards: [0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0]
        score: 0.0
        stalled: true
        steps: 9
      stalls:
      - calls: 8
        evidence: [<text>]
        first_call: 2
        kind: loop
        last_call: 9
        limit_call: 5
        reason: <text>
        seconds: <number>
        signal: exact-repeat
        tokens: null
      timeline: nrrrrrrrr
    split:
      amnesia: {calls: 0, runs: 0, seconds: null, tokens: null}
      loop: {calls: 8, runs: 1, seconds: <number>, tokens: null}
      no-gradient: {calls: 0, runs: 0, seconds: null, tokens: null}
- command: calibrate ../runs
  exit_code: 0
  json:
    ok: true
    overrides: 0
    problems: []
    proposals:
    - current: 150
      current_trips: 0
      distribution: {max: 3, p50: 3, p90: 3, p95: 3}
      headroom: null
      needed: 4
      proposed: null
      proposed_trips: null
      samples: 1
      setting: budget.steps
    - current: 25
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.pages
    - current: 5
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.deleted
    - current: 500
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.lines
    - current: 2000
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.words
    - current: 2
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.halved
    - current: 25
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.sources
    - current: 300
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.files
    - current: 50
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.daily_pages
    - current: 600
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.daily_files
    rules: []
    rung: ok
    written: {}
- command: calibrate --write
  exit_code: 0
  json:
    ok: true
    overrides: 0
    problems: []
    proposals:
    - current: 60
      current_trips: 0
      distribution: {max: 1, p50: 1, p90: 1, p95: 1}
      headroom: null
      needed: 4
      proposed: null
      proposed_trips: null
      samples: 3
      setting: budget.calls
    - current: 25
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.pages
    - current: 5
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.deleted
    - current: 500
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.lines
    - current: 2000
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.words
    - current: 2
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.halved
    - current: 25
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.sources
    - current: 300
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.files
    - current: 50
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.daily_pages
    - current: 600
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.daily_files
    rules: []
    rung: ok
    written: {}
- command: calibrate --write
  typed: y
  exit_code: 0
  json:
    ok: true
    overrides: 0
    problems: []
    proposals:
    - current: 60
      current_trips: 0
      distribution: {max: 1, p50: 1, p90: 1, p95: 1}
      headroom: 10.0
      needed: 4
      proposed: 10
      proposed_trips: 0
      samples: 4
      setting: budget.calls
    - current: 25
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.pages
    - current: 5
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.deleted
    - current: 500
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.lines
    - current: 2000
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.words
    - current: 2
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.halved
    - current: 25
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.sources
    - current: 300
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.files
    - current: 50
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.daily_pages
    - current: 600
      current_trips: 0
      distribution: {}
      headroom: null
      needed: 20
      proposed: null
      proposed_trips: null
      samples: 0
      setting: mass_update.daily_files
    rules: []
    written: {budget.calls: 10}
  files:
    wikitool.toml:
      approval: terminal
      budget: {calls: 10}
      folders: {pages: ., sources: raw}
      format: 1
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
  note work:
    $.after.*: int
    $.before.*: int
    $.moves: dict
    $.run: str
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
