steps:
- command: demo
  exit_code: 0
  json:
    ok: true
    steps:
    - {command: wikitool init, exit: 0}
    - {command: wikitool publish, exit: 42}
    - {command: wikitool publish, exit: 41}
    - {command: wikitool publish --confirm <hash>, exit: 0}
    - {command: wikitool rm draft-1 draft-2 draft-3 draft-4 draft-5 draft-6, exit: 0}
    - {command: wikitool mv coin bitcoin, exit: 0}
    - {command: wikitool edit supply --old '21 million' --new '42 million', exit: 0}
    - {command: wikitool publish -m 'Tidy up', exit: 41}
    - {command: wikitool propose <hash>, exit: 0}
    - {command: wikitool write wallets, exit: 0}
    - {command: wikitool publish -m 'Add wallets', exit: 0}
    - {command: wikitool inbox, exit: 0}
    - {command: wikitool review, exit: 0}
    - {command: wikitool reject <hash> 'The supply is 21 million', exit: 0}
    - {command: wikitool read supply, exit: 0}
    - {command: wikitool read supply, exit: 0}
    - {command: wikitool read supply, exit: 0}
    - {command: wikitool read supply, exit: 0}
    - {command: wikitool read supply, exit: 43}
    - {command: wikitool --override-budget 'It needed that page', exit: 0}
    - {command: wikitool publish -m 'Add a source', exit: 0}
    - {command: wikitool todo, exit: 0}
    - {command: wikitool run nightly, exit: 0}
    - {command: wikitool run nightly, exit: 0}
    - {command: wikitool write fees, exit: 0}
    - {command: wikitool publish -m 'Add fees', exit: 0}
stored: {}
