steps:
- command: lint
  exit_code: 0
  json:
    counts: {orphan: 14}
    errors: 0
    findings:
    - {detail: '', kind: orphan, line: 1, path: p/0.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/1.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/10.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/11.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/12.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/13.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/2.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/3.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/4.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/5.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/6.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/7.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/8.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/9.md, severity: warning}
    fixed: []
    ok: true
    rung: ok
    warnings: 14
- command: lint --all
  exit_code: 1
  json:
    counts: {ambiguous: 1, case: 1, conflict: 1, front-matter: 1, missing-heading: 1, missing-page: 1,
      orphan: 15, uncited-source: 1, unindexed: 4}
    errors: 3
    findings:
    - {detail: <text>, kind: conflict, line: 3, path: b/twin.md, severity: error}
    - {detail: <text>, kind: front-matter, line: 2, path: bad-yaml.md, severity: error}
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    - {detail: <text>, kind: missing-heading, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: ambiguous, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: case, line: 3, path: broken.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: a/twin.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/0.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/10.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/11.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/12.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/13.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/3.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/4.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/5.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/6.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/7.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/8.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/9.md, severity: warning}
    - {detail: '', kind: uncited-source, line: 1, path: raw/uncited.txt, severity: warning}
    fixed: []
    new:
    - {detail: <text>, kind: conflict, line: 3, path: b/twin.md, severity: error}
    - {detail: <text>, kind: front-matter, line: 2, path: bad-yaml.md, severity: error}
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    ok: false
    rung: ok
    warnings: 23
- command: lint broken.md
  exit_code: 1
  json:
    counts: {ambiguous: 1, case: 1, missing-heading: 1, missing-page: 1, orphan: 1, unindexed: 1}
    errors: 1
    findings:
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    - {detail: <text>, kind: missing-heading, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: ambiguous, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: case, line: 3, path: broken.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: broken.md, severity: warning}
    fixed: []
    ok: false
    rung: ok
    warnings: 5
- command: lint --changed
  exit_code: 1
  json:
    counts: {ambiguous: 1, case: 1, conflict: 1, front-matter: 1, missing-heading: 1, missing-page: 1,
      orphan: 3, uncited-source: 1, unindexed: 4}
    errors: 3
    findings:
    - {detail: <text>, kind: conflict, line: 3, path: b/twin.md, severity: error}
    - {detail: <text>, kind: front-matter, line: 2, path: bad-yaml.md, severity: error}
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    - {detail: <text>, kind: missing-heading, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: ambiguous, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: case, line: 3, path: broken.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: a/twin.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: uncited-source, line: 1, path: raw/uncited.txt, severity: warning}
    fixed: []
    ok: false
    rung: ok
    warnings: 11
- command: lint --base HEAD
  exit_code: 1
  json:
    counts: {ambiguous: 1, case: 1, conflict: 1, front-matter: 1, missing-heading: 1, missing-page: 1,
      orphan: 3, uncited-source: 1, unindexed: 4}
    errors: 3
    findings:
    - {detail: <text>, kind: conflict, line: 3, path: b/twin.md, severity: error}
    - {detail: <text>, kind: front-matter, line: 2, path: bad-yaml.md, severity: error}
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    - {detail: <text>, kind: missing-heading, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: ambiguous, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: case, line: 3, path: broken.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: a/twin.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: unindexed, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: uncited-source, line: 1, path: raw/uncited.txt, severity: warning}
    fixed: []
    ok: false
    rung: ok
    warnings: 11
- command: lint --kind orphan
  exit_code: 1
  json:
    counts: {ambiguous: 1, case: 1, conflict: 1, front-matter: 1, missing-heading: 1, missing-page: 1,
      orphan: 15, uncited-source: 1, unindexed: 4}
    errors: 3
    findings:
    - {detail: '', kind: orphan, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/0.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/10.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/11.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/12.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/13.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/3.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/4.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/5.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/6.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/7.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/8.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/9.md, severity: warning}
    fixed: []
    new:
    - {detail: <text>, kind: conflict, line: 3, path: b/twin.md, severity: error}
    - {detail: <text>, kind: front-matter, line: 2, path: bad-yaml.md, severity: error}
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    ok: false
    rung: ok
    warnings: 23
- command: lint --fix
  exit_code: 1
  json:
    counts: {ambiguous: 1, conflict: 1, front-matter: 1, missing-heading: 1, missing-page: 1, orphan: 15,
      uncited-source: 1}
    errors: 3
    findings:
    - {detail: <text>, kind: conflict, line: 3, path: b/twin.md, severity: error}
    - {detail: <text>, kind: front-matter, line: 2, path: bad-yaml.md, severity: error}
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    - {detail: <text>, kind: missing-heading, line: 3, path: broken.md, severity: warning}
    - {detail: <text>, kind: ambiguous, line: 3, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: b/twin.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: bad-yaml.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: broken.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/0.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/10.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/11.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/12.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/13.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/3.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/4.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/5.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/6.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/7.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/8.md, severity: warning}
    - {detail: '', kind: orphan, line: 1, path: p/9.md, severity: warning}
    - {detail: '', kind: uncited-source, line: 1, path: raw/uncited.txt, severity: warning}
    fixed: [broken.md, index.md]
    new:
    - {detail: <text>, kind: conflict, line: 3, path: b/twin.md, severity: error}
    - {detail: <text>, kind: front-matter, line: 2, path: bad-yaml.md, severity: error}
    - {detail: <text>, kind: missing-page, line: 3, path: broken.md, severity: error}
    ok: false
    rung: ok
    warnings: 18
  files:
    broken.md: |
      # Broken

      [[missing]] [[p/1#Absent]] [case](p/2.md) [[twin]]
    index.md: |
      # Index

      <!-- wikitool index: start. Text outside these markers is kept. -->

      ## Pages

      - [[bad-yaml|Bad]]
      - [[broken|Broken]]

      ## a

      - [[a/twin|Twin]]

      ## b

      - [[b/twin|Twin]]

      ## p

      - [[p/0|Page 0]]
      - [[p/1|Page 1]]
      - [[p/10|Page 10]]
      - [[p/11|Page 11]]
      - [[p/12|Page 12]]
      - [[p/13|Page 13]]
      - [[p/2|Page 2]]
      - [[p/3|Page 3]]
      - [[p/4|Page 4]]
      - [[p/5|Page 5]]
      - [[p/6|Page 6]]
      - [[p/7|Page 7]]
      - [[p/8|Page 8]]
      - [[p/9|Page 9]]

      <!-- wikitool index: end -->
- command: lint --kind no-such-kind
  exit_code: 2
  json: {next: <text>, ok: false, reason: <text>}
- command: lint --base no-such-ref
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
  note generated-index-text:
    $.N: int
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
    $.failures.N.N: int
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
    file name: N-lint.zip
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
