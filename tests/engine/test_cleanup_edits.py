"""What becomes of a cleanup that is due when a resume changes its step."""


def test_a_reload_mends_a_cleanup_and_keeps_its_place(flows):
    workflow = """
        - {id: a, bash: echo a >> trail; echo 7, cleanup: ecoh undo-$WF_STEP_OUTPUT >> trail}
        - {id: b, depends_on: [a], bash: echo b >> trail, cleanup: echo undo-b >> trail; test -e mended}
    """
    run = flows.run(workflow)
    flows.write("mended")
    assert (run.status, run.reload(workflow.replace("ecoh", "echo")).status) == ("failed", "completed")
    assert flows.words("trail") == ["a", "b", "undo-b", "undo-b", "undo-7"]


def test_a_step_is_cleaned_up_before_its_group_starts_over(flows):
    run = flows.run("""
        - id: group
          loop_group:
            max_iterations: 1
            until_bash: 'true'
            nodes: [{id: db, bash: echo up >> trail, cleanup: echo down >> trail}]
        - {id: ok, depends_on: [group], approval: {message: Go}}
    """)
    run.resume("group").approve()
    assert flows.words("trail") == ["up", "down", "up", "down"]
