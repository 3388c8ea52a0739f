# A workflow can break through a file that it includes, so both hooks check the whole project.
- id: wf-validate
  name: wf validate
  description: Check the project's workflows, and fail on warnings too.
  entry: wf validate --strict
  language: python
  files: ^\.(wf|archon)/
  pass_filenames: false

- id: wf-test
  name: wf test
  description: Run the fixtures of the project's workflows.
  entry: wf test
  language: python
  files: ^\.(wf|archon)/
  pass_filenames: false
