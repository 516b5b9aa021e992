steps:
- label: ask
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: report
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: ask
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: report
  value: {allowed: true, kind: loop, message: wikitool notice <text>, rung: notice, signal: exact-repeat}
- label: ask
  value: {allowed: true, kind: '', message: wikitool notice <text>, rung: notice, signal: ''}
- label: report
  value: {allowed: true, kind: loop, message: wikitool notice <text>, rung: notice, signal: exact-repeat}
- label: ask
  value: {allowed: false, kind: loop, message: refused (replan) <text>, rung: replan, signal: exact-repeat}
- label: ask
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: report
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: ask
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: report
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: ask
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: report
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: ask
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: report
  value: {allowed: true, kind: amnesia, message: wikitool notice <text>, rung: notice, signal: exact-repeat}
- label: ask
  value: {allowed: true, kind: '', message: wikitool notice <text>, rung: notice, signal: ''}
- label: report
  value: {allowed: true, kind: loop, message: wikitool notice <text>, rung: notice, signal: exact-repeat}
- label: ask
  value: {allowed: false, kind: loop, message: refused (ask) <text>, rung: ask, signal: exact-repeat}
- label: ask
  value: {allowed: false, kind: loop, message: refused (ask) <text>, rung: ask, signal: exact-repeat}
- label: ask
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: report
  value: {allowed: true, kind: '', message: '', rung: ok, signal: ''}
- label: journal
  value:
  - {at: <number>, label: cat notes.md, mark: n, native: true, outcome: <number>, reads: true, signature: <number>,
    spent: 1, step: 1, tokens: 10, what: call}
  - {at: <number>, budget_needed: 1, label: cat notes.md, mark: r, native: true, outcome: <number>, reads: true,
    signature: <number>, spent: 2, step: 2, tokens: 10, what: call}
  - {at: <number>, kind: loop, label: cat notes.md, signal: exact-repeat, spent: 2, step: 2, what: notice}
  - {at: <number>, budget_needed: 1, label: cat notes.md, mark: r, native: true, outcome: <number>, reads: true,
    signature: <number>, spent: 3, step: 3, tokens: 10, what: call}
  - {allowed: false, at: <number>, gate: budget, kind: loop, label: cat notes.md, reason: <text>, rung: replan,
    signal: exact-repeat, spent: 3, step: 4, what: refusal}
  - {agent: sub-agent, at: <number>, label: cat notes.md, mark: n, native: true, outcome: <number>, reads: true,
    signature: <number>, spent: 1, step: 1, tokens: 10, what: call}
  - {agent: sub-agent, at: <number>, label: cat notes.md, mark: r, native: true, outcome: <number>, reads: true,
    signature: <number>, spent: 1, step: 1, tokens: 10, what: call}
  - {at: <number>, label: Try another file, restarts: true, spent: 3, step: 4, what: plan}
  - {at: <number>, label: '', restarts: false, spent: 0, step: 4, what: compaction}
  - {at: <number>, label: cat notes.md, last_seen: 0, mark: f, native: true, outcome: <number>, reads: true,
    signature: <number>, spent: 1, step: 5, tokens: 10, what: call}
  - {at: <number>, budget_needed: 1, label: cat notes.md, mark: r, native: true, outcome: <number>, reads: true,
    signature: <number>, spent: 2, step: 6, tokens: 10, what: call}
  - {at: <number>, kind: amnesia, label: cat notes.md, signal: exact-repeat, spent: 2, step: 6, what: notice}
  - {at: <number>, budget_needed: 3, label: cat notes.md, mark: r, native: true, outcome: <number>, reads: true,
    signature: <number>, spent: 3, step: 7, tokens: 10, what: call}
  - {allowed: false, at: <number>, gate: budget, kind: loop, label: cat notes.md, reason: <text>, rung: ask,
    signal: exact-repeat, spent: 3, step: 8, what: refusal}
  - {allowed: false, at: <number>, gate: budget, kind: loop, label: cat notes.md, reason: <text>, rung: ask,
    signal: exact-repeat, spent: 3, step: 9, what: refusal}
  - {at: <number>, label: '', restarts: true, spent: 3, step: 9, what: user}
  - {at: <number>, label: Go on, restarts: true, spent: 0, step: 9, what: override}
  - {at: <number>, label: tests pass, spent: 0, step: 9, what: milestone}
  - {at: <number>, label: cat notes.md, mark: '-', native: true, outcome: <number>, reads: true, signature: <number>,
    spent: 1, step: 10, tokens: 10, what: call}
- label: invalid limits
  value: {is_type_error: false, mode: obsrve}
- label: invalid limits
  value: {is_type_error: true, no_such_limit: 1}
stored: {}
