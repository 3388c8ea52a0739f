# yaml-language-server: $schema=../../schemas/workflow.json
name: hello
description: Lists this project's files and, given a question, has an agent answer it.

inputs:
  question:
    type: string
    default: ""
    description: What to ask about the project. Without one, no model is called

mutates_checkout: false

nodes:
  - id: files
    description: List the top of the project
    bash: ls -Ap | head -50

  # A node reads an earlier one as $id.output, and an input as $INPUTS.name.
  - id: answer
    description: Answer the question
    depends_on: [files]
    when: $INPUTS.question != ''
    prompt: |
      Answer this question about the project in the working directory, in a few sentences: $INPUTS.question

      Read whatever you need, and change nothing. These are the files at its top:
      $files.output

  # This trigger rule lets the node run although `answer` was skipped. The last node's output is the run's result.
  - id: result
    depends_on: [files, answer]
    trigger_rule: none_failed_min_one_success
    bash: |
      if [ -n "$answer.output" ]; then
        printf '%s\n' "$answer.output"
      else
        printf 'Hello! This project holds:\n%s\n' "$files.output"
      fi
