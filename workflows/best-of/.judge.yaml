# A part of best-of. The dot in the file's name keeps it out of `wf list`.
name: best-of-judge
description: One judge's ballot in one round.

inputs:
  seat: { type: object, required: true }

returns: answer

nodes:
  # An input's fields cannot be read, but an output's can.
  - id: seat
    bash: printf %s "$INPUTS.seat"

  - id: answer
    depends_on: [seat]
    loop_group:
      max_iterations: 3
      until_bash: '[ -z "$ballot.output.problem" ]'
      nodes:
        - id: rank
          command: judge
          with: { provider: $seat.output.provider, model: $seat.output.model }
          provider: $INPUTS.provider
          model: $INPUTS.model
          context: fresh
          allowed_tools: []
          # The project's AGENTS.md or CLAUDE.md is for those who write code, and could sway a vote.
          settingSources: [user]
          # It replaces the provider's own, which may describe the checkout and its branches.
          systemPrompt: You are a senior engineer who judges patches. You have no tools, and nobody can answer questions.

        - id: ballot
          depends_on: [rank]
          script: read_ballot
          runtime: uv
          with: { reply: $rank.output, labels: $seat.output.labels }
          output_format: { type: object }
