# Save as .github/workflows/verify.yml, and replace OWNER and COMMIT. See docs/ci.md.
name: Verify
on:
  pull_request_target: # GitHub runs your copy of this file, and never the pull request's.
    types: [opened, edited, reopened, synchronize]
permissions:
  contents: read
  pull-requests: write # For the comment.
concurrency:
  group: verify-${{ github.event.pull_request.number }}
  cancel-in-progress: true
jobs:
  verify:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      # No step may check out, install or run the pull request. These two see only your own code.
      - uses: actions/checkout@v7
        with:
          ref: ${{ github.base_ref }}
          persist-credentials: false
      - run: python3 -m venv .venv && .venv/bin/pip install -e . pytest
      - uses: OWNER/folkmoot@COMMIT
        with:
          comment: true
