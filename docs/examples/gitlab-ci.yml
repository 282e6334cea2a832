# Keep this file where a merge request cannot change it. See docs/ci.md.
verify:
  image: python:3.13 # Or any image with your toolchain, Python 3.11 and git 2.38.
  rules:
    - if: $CI_PIPELINE_SOURCE == "merge_request_event"
  # Nothing that another job made of the change may come in: no script, cache or artifact.
  inherit:
    default: false
  cache: []
  needs: []
  variables:
    VERIFY_PACKAGE: git+https://example.com/folkmoot.git@COMMIT # Where pip gets Folkmoot.
    VERIFY_SETUP: python3 -m venv .venv && .venv/bin/pip install -e . pytest # On the target branch.
    VERIFY_DESCRIPTION: "false" # Whether the title and description are the requirement.
    VERIFY_TRUST: "false" # Whether to approve the target branch's folkmoot.toml.
    GIT_STRATEGY: clone
    GIT_CHECKOUT: "false"
    GIT_DEPTH: "0"
    GIT_SUBMODULE_STRATEGY: none
    # These outrank folkmoot.toml, even a trusted one.
    FOLKMOOT_SANDBOX_ENABLED: "true"
    FOLKMOOT_TESTS_PASS_ENV: "[]"
  before_script:
    - apt-get update -qq && apt-get install -y -qq bubblewrap
    - python3 -I -m venv /opt/folkmoot
    - /opt/folkmoot/bin/pip install --quiet "$VERIFY_PACKAGE"
    - ln -s /opt/folkmoot/bin/folkmoot /usr/local/bin/folkmoot
  script:
    # The change stays in git's objects. It is judged as merged into today's target branch.
    - |
      target=origin
      [ "$CI_PROJECT_ID" = "$CI_MERGE_REQUEST_PROJECT_ID" ] || target=$CI_MERGE_REQUEST_PROJECT_URL.git
      git fetch --quiet --no-recurse-submodules "$target" "refs/heads/$CI_MERGE_REQUEST_TARGET_BRANCH_NAME"
      git checkout --quiet --force --detach FETCH_HEAD
      tree=$(git merge-tree --write-tree HEAD "$CI_COMMIT_SHA") ||
        { echo "The merge request does not merge into the target branch. Resolve its conflicts."; exit 1; }
      merge=$(git -c user.name=Folkmoot -c user.email=folkmoot@localhost \
        commit-tree -p HEAD -p "$CI_COMMIT_SHA" -m "Merge the merge request" "$tree")
    - sh -ec "$VERIFY_SETUP"
    # GitLab can expand $NAME in its variables for the title and the description, so they are not used.
    - |
      mkdir folkmoot-reports
      set -- --base HEAD --head "$merge"
      if [ "$VERIFY_DESCRIPTION" = true ]; then
        curl --fail --silent --show-error --header "JOB-TOKEN: $CI_JOB_TOKEN" \
          "$CI_API_V4_URL/projects/$CI_MERGE_REQUEST_PROJECT_ID/merge_requests/$CI_MERGE_REQUEST_IID" |
          python3 -I -c 'import json, sys; mr = json.load(sys.stdin); print(mr["title"], mr["description"] or "", sep="\n\n")' \
            >folkmoot-reports/requirement.md
        set -- "$@" --file folkmoot-reports/requirement.md
      fi
      [ "$VERIFY_TRUST" != true ] || folkmoot trust >/dev/null
      folkmoot verify "$@" --markdown folkmoot-reports/report.md \
        --junit folkmoot-reports/report.xml --sarif folkmoot-reports/report.sarif </dev/null
  # allow_failure: {exit_codes: 4} # Lets a change through that is neither verified nor refuted.
  artifacts:
    when: always
    expose_as: Folkmoot report
    paths: [folkmoot-reports/]
    reports:
      junit: folkmoot-reports/report.xml
