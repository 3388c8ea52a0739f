name: best-of
description: Several agents solve one task, judges rank the patches blind, and you approve the winner's merge.

inputs:
  candidates:
    type: string
    required: true
    description: Who solves the task, such as claude,codex,anthropic:opus
  verify:
    type: string
    required: true
    description: The commands that a patch must pass, one on each line
  judges:
    type: string
    default: ""
    description: Who ranks the patches, written like the candidates. By default three, taken from the candidates
  rounds:
    type: integer
    enum: [1, 2, 3, 4, 5]
    default: 3
    description: The most rounds of voting
  seed:
    type: string
    default: ""
    description: Decides the labels and each judge's order. By default the run's id
  task:
    type: string
    default: ""
    description: What to do. By default the run's message

returns: report

nodes:
  - id: contest
    description: Check the inputs and the repository
    script: read_inputs
    runtime: uv

  # A candidate that fails drops out, and the others go on.
  - id: solve
    description: Each candidate works in a worktree of its own
    depends_on: [contest]
    workflow: ./.candidate.yaml
    isolation: worktree
    fan_out: { items: $contest.output.candidates, as: candidate, max_parallel: all, join: all_done }
    with: { task: $contest.output.task, commands: $contest.output.commands }

  - id: patches
    description: Label the patches and remove what names their authors
    depends_on: [solve]
    script: label_patches
    runtime: uv
    with: { contest: $contest.output, results: $solve.output }

  - id: voting
    description: Vote until the judges agree or the rounds run out
    depends_on: [patches]
    loop_group:
      max_iterations: 5
      fresh_context: true
      until_bash: '[ "$count.output.final" = true ]'
      nodes:
        # When too few judges answer, `count` saves the ballots it has and fails. On resume this node runs again and
        # names the missing judges, so that only they are asked.
        - id: briefs
          script: write_briefs
          runtime: uv
          always_run: true
          with: { contest: $contest.output, patches: $patches.output, previous: $LOOP_PREV.count.output }

        - id: ballots
          depends_on: [briefs]
          include: ./.judge.yaml
          fan_out: { items: $briefs.output.seats, as: seat, join: all_done }

        - id: count
          depends_on: [ballots]
          script: count_votes
          runtime: uv
          with: { contest: $contest.output, patches: $patches.output, briefs: $briefs.output, ballots: $ballots.output }

  - id: gate
    depends_on: [voting]
    wait: { attention: $voting.output.question, form: approval }

  - id: merge
    description: Merge the winner
    depends_on: [gate]
    when: $gate.output.decision == 'approve'
    script: merge_winner
    runtime: uv
    with: { contest: $contest.output, patches: $patches.output, vote: $voting.output }

  - id: report
    description: Say who wrote what
    depends_on: [gate, merge]
    trigger_rule: none_failed_min_one_success
    script: write_report
    runtime: uv
    with:
      contest: $contest.output
      patches: $patches.output
      vote: $voting.output
      merged: { from: $merge.output, if_skipped: "" }

  # A run that merged nothing must not look like a success to whatever started it.
  - id: rejected
    depends_on: [report]
    when: $gate.output.decision == 'reject'
    cancel: $report.output
