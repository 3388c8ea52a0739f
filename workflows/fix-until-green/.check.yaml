# A part of fix-until-green. The dot in the file's name keeps it out of `wf list`.
name: fix-until-green-check
description: Runs the test command. The output is the word `passed`, or else an account of the failure.

inputs:
  test: { type: string, required: true }

nodes:
  - id: run
    description: Run the tests
    timeout: 30m
    sandbox: true
    bash: |
      set -o pipefail
      command="$INPUTS.test"
      [ -n "$(printf %s "$command" | grep -v '^[[:space:]]*#' | tr -d '[:space:]')" ] ||
        { echo "The test command is empty." >&2; exit 1; }
      log="$ARTIFACTS_DIR/test-$WF_INVOCATION_ID.log"
      # Without these options, only the last command of a list or a pipeline would count.
      status=0
      bash -e -o pipefail -c "$(printf %s "$command" | tr -d '\r')" >"$log" 2>&1 || status=$?
      case $status in
        0) echo passed ;;
        126 | 127) tail -n 20 "$log" >&2; echo "The test command could not be run (exit $status)." >&2; exit 1 ;;
        *)
          printf 'Exit status %s. The whole output is in %s, and ends:\n\n' "$status" "$log"
          tail -n 200 "$log" | tail -c 20000 | tr -d '\000'
          ;;
      esac
