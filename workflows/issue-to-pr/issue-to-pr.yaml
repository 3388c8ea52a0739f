# Three kinds of node, kept apart: agents read what strangers wrote, steps with `sandbox` run what agents wrote, and
# steps with `secrets` hold the forge's token and run neither.
name: issue-to-pr
description: Plans an issue until you approve, builds it, opens a pull request and sees it through its checks.

inputs:
  issue:
    type: integer
    required: true
    description: The issue's number
  verify:
    type: string
    required: true
    description: The command that the change has to pass before it is pushed, such as make test
  repository:
    type: string
    default: ""
    description: The repository's web address. By default it is worked out from the remote `origin`
  forge:
    type: string
    enum: [auto, github, gitea]
    default: auto
    description: With auto, github.com is GitHub and any other host is Gitea
  grace:
    type: integer
    default: 120
    description: The seconds that checks get to appear after a push

worktree: { enabled: true }
returns: comment

nodes:
  # This gives the path of scripts/forge.py. Later steps run it with `python3 -I`, because uv would heed a `.venv` or a
  # `uv.toml` that an agent left in the checkout.
  - id: forge
    script: forge

  - id: issue
    description: Read the issue
    depends_on: [forge]
    secrets: &token [GH_TOKEN, GITEA_TOKEN]
    bash: python3 -I $forge.output read $INPUTS.issue $INPUTS.repository

  - id: planning
    description: Plan until a person approves
    depends_on: [issue]
    loop_group:
      max_iterations: 10
      until_bash: |
        printf %s "$gate.output.text" >"$ARTIFACTS_DIR/approval.txt"
        [ "$gate.output.decision" = approve ]
      nodes:
        - id: plan
          description: Read the code and write a plan
          command: plan-issue
          allowed_tools: [Read, Glob, Grep]
          mutates_checkout: false

        - id: gate
          depends_on: [plan]
          wait:
            form: approval
            attention: |
              A plan for $issue.output.url

              $plan.output

              Build this and open a pull request? To have the plan revised, reject it and say what should change.

  # From here on, agents see what the person approved, and never the issue itself.
  - id: brief
    description: Save the approved plan
    depends_on: [planning]
    bash: |
      set -o pipefail
      printf '<plan>\n%s\n</plan>\n\n<added_on_approval>\n%s\n</added_on_approval>\n' \
        "$planning.output" "$(cat "$ARTIFACTS_DIR/approval.txt")" | tee "$ARTIFACTS_DIR/plan.md"

  - id: rounds
    description: Push, and mend what the forge's checks find, twice at most
    depends_on: [brief]
    loop_group:
      max_iterations: 3
      until_bash: '[ $checks.output.state = passed ] || [ $checks.output.state = none ]'
      nodes:
        # Asked of the forge, so that it is also right when a resume starts the rounds again.
        - id: pushed
          description: See what has been pushed, and which checks it failed
          secrets: *token
          bash: python3 -I $forge.output pushed $issue.output.url

        - id: work
          description: Build until the command and the reviewer both pass it
          depends_on: [pushed]
          loop_group:
            max_iterations: 4
            until_bash: '[ $accepted.execution.status = completed ]'
            nodes:
              - id: build
                command: build-issue
                context: fresh
                output_format:
                  type: object
                  required: [subject, summary]
                  properties: { subject: { type: string }, summary: { type: string } }

              # One commit for each push, so an attempt that was turned down is not in the history either.
              - id: commit
                depends_on: [build]
                sandbox: true
                bash: |
                  git() { command git -c core.hooksPath=/dev/null "$@"; }
                  git var GIT_COMMITTER_IDENT >/dev/null 2>&1 ||
                    export GIT_{AUTHOR,COMMITTER}_NAME=wf GIT_{AUTHOR,COMMITTER}_EMAIL=wf@localhost
                  parent=$pushed.output.commit
                  git reset --quiet --soft "${parent:-$issue.output.start}"
                  git add --all
                  if git diff --cached --quiet $issue.output.start; then
                    printf 'Nothing was changed. The builder said: %s\n' $build.output.summary >&2
                    echo "To build again: wf resume ${WF_RUN_ID:0:8} --from rounds" >&2
                    exit 1
                  fi
                  git diff --cached --quiet ||
                    printf '%s\n\n%s\n' $build.output.subject $build.output.summary | git commit -q --no-gpg-sign -F -
                  git rev-parse HEAD

              - id: verify
                depends_on: [commit]
                sandbox: true
                timeout: 30m
                allow_failure: true
                bash: |
                  command=$(tr -d '\r' <<<$INPUTS.verify)
                  status=0
                  bash -e -o pipefail -c "$command" || status=$?
                  git clean --quiet --force -d
                  git diff --stat --exit-code $commit.output ||
                    { echo "The command changed these files, so it did not test the commit." >&2; exit 1; }
                  exit $status

              - id: patch
                depends_on: [verify]
                sandbox: true
                bash: |
                  file="$ARTIFACTS_DIR/change.patch"
                  git diff --no-color --no-ext-diff --no-textconv --patch-with-stat $issue.output.start $commit.output >"$file"
                  head -c 200000 "$file"
                  [ "$(wc -c <"$file")" -le 200000 ] || printf '\n[The patch goes on. Read the rest in %s]\n' "$file"

              - id: review
                depends_on: [patch]
                command: review-issue
                context: fresh
                allowed_tools: [Read, Glob, Grep]
                output_format:
                  type: object
                  required: [findings, ready]
                  properties: { findings: { type: string }, ready: { type: boolean } }

              - id: accepted
                depends_on: [review]
                when: $review.output.ready == true
                bash: echo $commit.output

        - id: push
          description: Push the accepted commit, and no other
          depends_on: [work]
          secrets: *token
          bash: python3 -I $forge.output push $issue.output.url $work.output

        - id: pull-request
          description: Open the pull request, unless it is open
          depends_on: [push]
          secrets: *token
          bash: python3 -I $forge.output open $issue.output.url $work.output

        - id: settled
          description: Wait for the checks
          depends_on: [pull-request]
          secrets: *token
          wait:
            until_bash: >-
              python3 -I $forge.output settled $issue.output.url $work.output $pushed.output.commit
              $pull-request.output.at
            every: 30s
            deadline_ms: 2h

        - id: checks
          depends_on: [settled]
          secrets: *token
          bash: python3 -I $forge.output checks $issue.output.url $work.output $pushed.output.commit

  - id: comment
    description: Tell the issue's readers
    depends_on: [rounds]
    secrets: *token
    bash: python3 -I $forge.output comment $issue.output.url $rounds.output.state
