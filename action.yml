name: Folkmoot verify
description: An independent verdict on a pull request, whose code runs only in a sandbox.
branding:
  icon: check-circle
  color: green

inputs:
  requirement:
    description: What the change must do. It needs a model's key. With none, no model is called.
    default: ""
  read-requirement:
    description: Whether to read the requirement from the pull request and the issues that it closes.
    default: "false"
  comment:
    description: Whether to keep one comment on the pull request. It needs pull-requests:write.
    default: "false"
  allow-unverified:
    description: Whether the step passes when the change is neither verified nor refuted.
    default: "false"
  trust:
    description: Whether to approve the settings that need trust in the target branch's folkmoot.toml.
    default: "false"
  working-directory:
    description: The folder to verify, in a checkout of the target branch.
    default: .
  token:
    description: For fetching the pull request, and for the comment.
    default: ${{ github.token }}

outputs:
  verdict:
    description: verified, refuted or unverified.
    value: ${{ steps.verify.outputs.verdict }}
  reports:
    description: The folder with report.md, report.xml and report.sarif.
    value: ${{ steps.verify.outputs.reports }}

# Inputs and the event's fields reach the scripts only as variables, never as a part of their text.
runs:
  using: composite
  steps:
    - id: install
      name: Install Folkmoot
      shell: bash
      working-directory: ${{ runner.temp }}
      run: |
        python3 -I -m venv "$RUNNER_TEMP/folkmoot-venv"
        "$RUNNER_TEMP/folkmoot-venv/bin/pip" install --quiet "$GITHUB_ACTION_PATH"

    # The change stays in git's objects. It is judged as merged into today's target branch, so its
    # author cannot choose an old base that has fewer tests or weaker settings.
    - id: merge
      name: Fetch the pull request
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        TARGET: ${{ github.event.pull_request.base.ref }}
        COMMIT: ${{ github.event.pull_request.head.sha }}
        TOKEN: ${{ inputs.token }}
      run: |
        fail() { echo "::error::$1"; exit 1; }
        [ -n "$COMMIT" ] || fail "This action needs the event pull_request_target or pull_request."
        depth=()
        [ "$(git rev-parse --is-shallow-repository)" = false ] || depth=(--unshallow)
        # The empty value drops the header that a checkout may have stored.
        header="http.$GITHUB_SERVER_URL/.extraheader"
        basic=$(printf 'x-access-token:%s' "$TOKEN" | base64 -w0)
        GIT_CONFIG_COUNT=2 GIT_CONFIG_KEY_0=$header GIT_CONFIG_VALUE_0='' \
          GIT_CONFIG_KEY_1=$header GIT_CONFIG_VALUE_1="Authorization: basic $basic" \
          git fetch --quiet --no-recurse-submodules "${depth[@]}" origin \
          "+refs/heads/$TARGET:refs/folkmoot/target" "+$COMMIT:refs/folkmoot/change"
        git merge-base --is-ancestor HEAD refs/folkmoot/target ||
          fail "Check out the target branch, and not the pull request: give actions/checkout a ref."
        tree=$(git merge-tree --write-tree HEAD refs/folkmoot/change) ||
          fail "The pull request does not merge into the target branch. Resolve its conflicts."
        merge=$(git -c user.name=Folkmoot -c user.email=folkmoot@localhost \
          commit-tree -p HEAD -p refs/folkmoot/change -m "Merge the pull request" "$tree")
        git update-ref refs/folkmoot/merge "$merge"

    - id: verify
      name: Verify
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        REQUIREMENT: ${{ inputs.requirement }}
        READ_REQUIREMENT: ${{ inputs.read-requirement }}
        COMMENT: ${{ inputs.comment }}
        ALLOW_UNVERIFIED: ${{ inputs.allow-unverified }}
        TRUST: ${{ inputs.trust }}
        PULL_REQUEST: ${{ github.event.pull_request.html_url }}
        GITHUB_TOKEN: ${{ inputs.token }}
        FOLKMOOT_HOME: ${{ runner.temp }}/folkmoot-home
        # These outrank folkmoot.toml, even a trusted one.
        FOLKMOOT_SANDBOX_ENABLED: "true"
        FOLKMOOT_TESTS_PASS_ENV: "[]"
      run: |
        folkmoot=$RUNNER_TEMP/folkmoot-venv/bin/folkmoot
        reports=$(mktemp -d "$RUNNER_TEMP/folkmoot-reports-XXXXXX")
        echo "reports=$reports" >>"$GITHUB_OUTPUT"
        [ "$TRUST" != true ] || "$folkmoot" trust >/dev/null
        options=(--base HEAD --head refs/folkmoot/merge)
        if [ -n "$REQUIREMENT" ]; then
          printf '%s' "$REQUIREMENT" >"$reports/requirement.md"
          options+=(--file "$reports/requirement.md")
        elif [ "$READ_REQUIREMENT" != true ]; then
          options+=(--no-requirement)
        fi
        [ "$READ_REQUIREMENT" != true ] && [ "$COMMENT" != true ] || options+=(--pr "$PULL_REQUEST")
        [ "$COMMENT" != true ] || options+=(--comment)
        status=0
        "$folkmoot" verify "${options[@]}" --markdown "$reports/report.md" \
          --junit "$reports/report.xml" --sarif "$reports/report.sarif" </dev/null || status=$?
        case $status in
          0) verdict=verified ;;
          3) verdict=refuted ;;
          4) verdict=unverified ;;
          *) exit "$status" ;;
        esac
        echo "verdict=$verdict" >>"$GITHUB_OUTPUT"
        cat "$reports/report.md" >>"$GITHUB_STEP_SUMMARY"
        [ "$verdict $ALLOW_UNVERIFIED" = "unverified true" ] || exit "$status"
