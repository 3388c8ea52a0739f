name: plan-and-build
description: An agent plans a change until you approve, builds it in a worktree, gets it to pass and has it reviewed.

inputs:
  verify:
    type: string
    required: true
    description: The command that the change has to pass, such as make test
  task:
    type: string
    default: ""
    description: What to build. By default the run's message

worktree: { enabled: true }
returns: report

nodes:
  - id: task
    bash: |
      task="$INPUTS.task"
      task=${task:-$ARGUMENTS}
      [ -n "$(printf %s "$task" | tr -d '[:space:]')" ] ||
        { echo 'There is no task. Give it as the message: wf run plan-and-build ... "Add a --quiet flag"' >&2; exit 1; }
      printf %s "$task"

  - id: start
    bash: git rev-parse HEAD

  # Every answer earns another iteration, so the plan can go back as often as the person likes.
  - id: planning
    description: Plan until a person approves
    depends_on: [task, start]
    loop_group:
      max_iterations: 10
      # The answer cannot be read from outside the loop, and words that come with an approval must not be lost.
      until_bash: |
        printf %s "$gate.output.text" >"$ARTIFACTS_DIR/approval.txt"
        [ "$gate.output.decision" = approve ]
      nodes:
        - id: plan
          description: Read the code and write a plan
          command: write-plan
          allowed_tools: [Read, Glob, Grep]
          mutates_checkout: false

        - id: gate
          depends_on: [plan]
          wait:
            form: approval
            attention: |
              $plan.output

              Build this? To have the plan revised, reject it and say what should change.

  - id: brief
    description: Save the approved plan
    depends_on: [planning]
    bash: |
      set -o pipefail
      note=$(cat "$ARTIFACTS_DIR/approval.txt")
      {
        printf '<task>\n%s\n</task>\n\n<plan>\n%s\n</plan>\n' "$task.output" "$planning.output"
        [ -z "$note" ] || printf '\n<added_on_approval>\n%s\n</added_on_approval>\n' "$note"
      } | tee "$ARTIFACTS_DIR/plan.md"

  - id: build
    description: Carry out the plan
    depends_on: [brief]
    command: build-plan
    context: fresh

  - id: verify
    depends_on: [build]
    include: fix-until-green
    with: { test: $INPUTS.verify, notes: "This plan has just been built, and must stay built:\n$brief.output" }

  - id: changed
    description: Check that something was built
    depends_on: [verify]
    sandbox: true
    bash: |
      if git diff --quiet --ignore-submodules=untracked "$start.output" -- &&
        [ -z "$(git ls-files --others --exclude-standard)" ]; then
        echo "Nothing was changed. To build again: wf resume ${WF_RUN_ID:0:8} --from build" >&2
        exit 1
      fi

  # A new lock file alone is a change like any other, and the report says that it went unreviewed.
  - id: review
    description: Review the change against the plan
    depends_on: [changed]
    workflow: review
    with: { base: $start.output, notes: $brief.output, max_files: 200, if_unreviewable: report }

  - id: report
    description: Save and print the report
    depends_on: [review]
    bash: |
      set -o pipefail
      printf '# Built\n\n%s\n\n# Verified\n\n%s\n\n%s\n' "$build.output" "$verify.output" "$review.output" |
        tee "$ARTIFACTS_DIR/report.md"
