name: fix-until-green
description: An agent mends the code until your test command passes, in up to five attempts.

inputs:
  test:
    type: string
    required: true
    description: The command that has to pass, such as make test
  notes:
    type: string
    default: ""
    description: What the agent should know, besides the run's message

returns: result

nodes:
  - id: before
    include: ./.check.yaml
    with: { test: $INPUTS.test }

  # The command decides when this ends. Nothing that the agent says does.
  - id: attempts
    description: Mend, then test
    depends_on: [before]
    when: $before.output != 'passed'
    loop_group:
      max_iterations: 5
      until_bash: '[ "$after.output" = passed ]'
      nodes:
        - id: failure
          bash: |
            latest="$LOOP_PREV.after.output"
            if [ -n "$latest" ]; then printf %s "$latest"; else printf %s "$before.output"; fi

        - id: fix
          description: Find the cause and mend it
          depends_on: [failure]
          command: fix-failure

        - id: after
          depends_on: [fix]
          include: ./.check.yaml
          with: { test: $INPUTS.test }

        - id: account
          depends_on: [after]
          bash: printf %s "$fix.output"

  - id: result
    depends_on: [before, attempts]
    trigger_rule: none_failed_min_one_success
    sandbox: true
    bash: |
      [ "$before.output" != passed ] || { echo "The tests passed, with nothing to fix."; exit; }
      printf 'The tests pass now. In the words of the agent:\n\n%s\n' "$attempts.output"
      # From git, so that a test which was edited shows even if the agent does not mention it.
      changed=$(git -c color.status=false -c core.quotePath=false status --short -unormal 2>/dev/null) || true
      [ -z "$changed" ] || printf '\nUncommitted changes:\n%s\n' "$changed"
