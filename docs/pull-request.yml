# Copy this to .github/workflows/wikitool.yml in the wiki's repository, and fill in `env`.
name: wikitool

# This event runs the workflow as the default branch has it, so a pull request cannot change it.
# In a public repository, an Actions policy must allow the event.
on:
  pull_request_target:
    types: [opened, reopened, synchronize, edited]

permissions:
  contents: read

env:
  WIKITOOL: git+https://example.com/wikitool.git@COMMIT # where you install it from, pinned
  WIKI: . # the wiki's folder in the repository
  # GitHub attaches the result to the head commit, where it counts for every pull request of that
  # commit. So the base is the default branch, whichever branch this pull request is for.
  BASE: refs/remotes/origin/${{ github.event.repository.default_branch }}

defaults:
  run:
    shell: bash

jobs:
  wikitool:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/setup-python@v7
        with:
          python-version: "3.15"

      - name: Install wikitool, before any file of the pull request is here
        run: pip install "$WIKITOOL"

      - uses: actions/checkout@v7

      - name: Merge the pull request into the default branch as it is now
        env:
          BRANCH: ${{ github.event.repository.default_branch }}
          PROPOSED: ${{ github.event.pull_request.head.sha }}
        run: |
          # The day's sum and the merge both need history, which the checkout leaves out.
          git fetch --quiet --no-tags --depth=2147483647 origin "+refs/heads/$BRANCH:$BASE" "$PROPOSED"
          git checkout --quiet --detach "$BASE"
          git -c user.name=wikitool -c user.email=wikitool@localhost merge --no-edit "$PROPOSED"

      # Indented, the output is a block of code, in which no file's name can act as Markdown.
      - name: Apply the gates, with the settings of the base
        run: wikitool verify "$BASE" HEAD --folder "$WIKI" 2>&1 | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"

      # This runs only if the gates passed, so any change of the settings was approved.
      - name: Lint what the pull request brings
        run: |
          cd "$WIKI"
          wikitool lint --changed --base "$BASE" 2>&1 | sed 's/^/    /' | tee -a "$GITHUB_STEP_SUMMARY"
