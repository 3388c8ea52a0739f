name: review
description: One agent reviews each changed file, and another checks their findings and writes one report.

inputs:
  base:
    type: string
    default: ""
    description: The branch or commit to compare with. By default the base branch
  notes:
    type: string
    default: ""
    description: What the change is for, or what to look at, besides the run's message
  max_files:
    type: integer
    default: 50
    description: Refuse a change with more files to review, since each one takes an agent
  if_unreviewable:
    type: string
    enum: [fail, report]
    default: fail
    description: What to do with a change that has no file to review, or too many

mutates_checkout: false
returns: report

nodes:
  - id: changes
    description: Find what has changed, committed or not
    script: list_changes
    runtime: uv

  # A file that went unread must not pass for one without faults. Resuming the run reads only those that failed.
  - id: files
    description: Review one file's changes
    depends_on: [changes]
    command: review-file
    allowed_tools: [Read, Glob, Grep]
    fan_out: { items: $changes.output.patches, as: patch }

  - id: verdict
    description: Check the findings and put them in order
    depends_on: [files]
    when: $changes.output.reviewable == true
    command: review-verdict
    context: fresh
    allowed_tools: [Read, Glob, Grep]

  - id: report
    description: Save and print the report
    depends_on: [files, verdict]
    trigger_rule: none_failed_min_one_success
    with: { verdict: { from: $verdict.output, if_skipped: "# Not reviewed" } }
    bash: |
      set -o pipefail
      printf '%s\n\n%s\n' "$INPUTS.verdict" "$changes.output.coverage" | tee "$ARTIFACTS_DIR/review.md"
