# Copy this to .github/workflows/nightly.yml in the wiki's repository, and fill in `env`.
name: nightly

on:
  schedule:
    - cron: "17 3 * * *"
  workflow_dispatch:

permissions:
  contents: write

concurrency: wikitool-nightly

env:
  WIKITOOL: git+https://example.com/wikitool.git@COMMIT # where you install it from, pinned
  WIKI: . # the wiki's directory in the repository

defaults:
  run:
    shell: bash

jobs:
  nightly:
    runs-on: ubuntu-latest
    timeout-minutes: 75 # above the job's timeout_seconds, so that unfinished work is proposed
    steps:
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"

      - name: Install wikitool and the agent CLI
        run: |
          pip install "$WIKITOOL"
          npm install --global @anthropic-ai/claude-code

      - uses: actions/checkout@v7

      - name: Allow this repository as the remote, and install the hooks
        run: |
          cd "$WIKI"
          printf '{"remotes": [{"url": "%s", "proposals": true}]}\n' \
            "$GITHUB_SERVER_URL/$GITHUB_REPOSITORY" > .wikitool-remotes.json
          git config user.name "github-actions[bot]"
          git config user.email "41898282+github-actions[bot]@users.noreply.github.com"
          wikitool hooks install claude-code git

      # With `exec`, wikitool receives the signal that cancels the workflow.
      - name: Run the job
        env:
          ANTHROPIC_API_KEY: ${{ secrets.ANTHROPIC_API_KEY }}
        run: |
          cd "$WIKI"
          exec wikitool run nightly
