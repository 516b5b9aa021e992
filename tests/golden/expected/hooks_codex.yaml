steps:
- command: hooks check codex
  exit_code: 1
  json:
    ok: false
    problems:
      codex: [<text>]
    rung: ok
    warnings:
      codex: [<text>]
- command: hooks install codex
  exit_code: 0
  json:
    exceptions:
      codex: [<text>]
    installed:
      codex: [.codex/hooks.json]
    ok: true
    rung: ok
    trust: {codex: <text>}
  files:
    .codex/hooks.json:
      hooks:
        PostToolUse:
        - hooks:
          - {command: <hook command> codex, timeout: 30, type: command}
        PreToolUse:
        - hooks:
          - {command: <hook command> codex before, timeout: 30, type: command}
        SessionStart:
        - hooks:
          - {command: <hook command> codex, timeout: 30, type: command}
        UserPromptSubmit:
        - hooks:
          - {command: <hook command> codex, timeout: 30, type: command}
- command: hooks check codex
  exit_code: 1
  json:
    ok: false
    problems:
      codex: [<text>, <text>, <text>]
    rung: ok
    warnings:
      codex: [<text>]
- {hook: UserPromptSubmit, exit_code: 0, json: null}
- hook: 'PreToolUse: git push'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: rm -r .wikitool'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: wikitool --override-budget yes'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- {hook: 'PreToolUse: wikitool ls', exit_code: 0, json: null}
- hook: SessionStart after compaction
  exit_code: 0
  json:
    hookSpecificOutput: {additionalContext: wikitool recall <text>, hookEventName: SessionStart}
- {hook: 'PreToolUse: make', exit_code: 0, json: null}
- {hook: 'PostToolUse: make', exit_code: 0, json: null}
- {hook: 'PreToolUse: make', exit_code: 0, json: null}
- {hook: 'PostToolUse: make', exit_code: 0, json: null}
- {hook: 'PreToolUse: make', exit_code: 0, json: null}
- hook: 'PostToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {additionalContext: wikitool notice <text>, hookEventName: PostToolUse}
- {hook: 'PreToolUse: make', exit_code: 0, json: null}
- hook: 'PostToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {additionalContext: wikitool notice <text>, hookEventName: PostToolUse}
- hook: 'PreToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: 'PreToolUse: make'
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- hook: invalid JSON
  exit_code: 0
  json:
    hookSpecificOutput: {hookEventName: PreToolUse, permissionDecision: deny, permissionDecisionReason: <text>}
- command: status --run session
  exit_code: 0
  json:
    budget: 150
    calls: 14
    holds: []
    kind: loop
    milestones: 0
    mode: enforce
    nothing_new: 3
    ok: true
    overrides: 0
    plan_spent: false
    recalibrate: false
    rejected: []
    run: session
    rung: abort
    signal: exact-repeat
    spent: 7
    steps: 14
- command: hooks remove codex
  exit_code: 0
  json:
    ok: true
    removed:
      codex: [.codex/hooks.json]
    rung: ok
  files: {.codex/hooks.json: null}
- command: hooks install no-such-program
  exit_code: 2
  json: {next: <text>, ok: false, reason: <text>, rung: ok}
stored:
  hooks-undo.json:
    $.codex: dict
    $.codex.*.N: NoneType | str
  journal call:
    $.at: float
    $.budget_needed: int
    $.failed: bool
    $.label: str
    $.mark: str
    $.native: bool
    $.outcome: int
    $.signature: int
    $.spent: int
    $.step: int
    $.what: str
  journal compaction:
    $.at: float
    $.label: str
    $.restarts: bool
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
  journal user:
    $.at: float
    $.label: str
    $.restarts: bool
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
  note handed:
    $.calls: int
    $.free: bool
  note handoff:
    $.agent: str
    $.approved: bool
    $.run: str
  note hooked:
    $: bool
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
    $.compactions: int
    $.edited_files: list
    $.edits: int
    $.epoch: int
    $.failures: list
    $.forgiving: bool
    $.kind: str
    $.learned: bool
    $.looked_at: float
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
    file name: N-abort-handover.md | N-abort.zip | objects
    member name: N | snapshot.json
  snapshot.json:
    $.at: float
    $.commit: NoneType
    $.deleted: list
    $.format: int
    $.id: str
    $.kind: str
    $.label: str
    $.objects.N.N: str
    $.only: NoneType
    $.run: str
    $.saved.N: str
    $.skipped: list
