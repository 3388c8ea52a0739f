# A part of best-of. The dot in the file's name keeps it out of `wf list`.
name: best-of-candidate
description: One candidate's attempt at the task, committed and verified.

inputs:
  candidate: { type: object, required: true }
  task: { type: string, required: true }
  commands: { type: array, required: true }

returns: result

nodes:
  # An input's fields cannot be read, but an output's can.
  - id: who
    bash: printf %s "$INPUTS.candidate"

  - id: base
    bash: git rev-parse HEAD

  - id: branch
    bash: git symbolic-ref HEAD

  - id: work
    description: Solve the task
    depends_on: [who, base, branch]
    command: solve
    with: { provider: $who.output.provider, model: $who.output.model }
    provider: $INPUTS.provider
    model: $INPUTS.model

  # Before verify, so that whatever the commands leave behind stays out of the patch. It is confined because
  # git obeys the config of any repository that the agent left inside the checkout.
  - id: snapshot
    description: Commit the work
    depends_on: [work]
    sandbox: true
    script: commit_work
    runtime: uv
    with: { base: $base.output, branch: $branch.output }

  # Not from a script, since uv would put its own Python ahead of the project's.
  - id: verify
    depends_on: [snapshot]
    when: $snapshot.output.changed == true
    bash: bash -e -o pipefail -c "$INPUTS.command" 2>&1
    timeout: 20m
    sandbox: true
    fan_out: { items: $INPUTS.commands, as: command, max_parallel: 1, join: all_done }

  - id: result
    depends_on: [snapshot, verify]
    trigger_rule: none_failed_min_one_success
    script: collect_result
    runtime: uv
    with:
      snapshot: $snapshot.output
      checks: { from: $verify.output, if_skipped: [] }
    output_format: { type: object }
