from tests.support.yaml_files import load_yaml_file

FLOW = """
    nodes:
      - {id: ci, wait: {until_bash: test -e green, every: 100, deadline_ms: 200}}
      - {id: ship, depends_on: [ci], bash: echo shipped}
"""


def test_a_stub_says_whether_it_passes_in_time(author):
    author.write("flow.yaml", FLOW)
    assert author.problems("fixture: {expect: completed, reached: [ci]}\nship: done") == []
    assert author.problems("fixture: {expect: failed, fail-node: ci}\nci:until_bash: false") == []


def test_a_missed_deadline_is_recorded(author):
    author.run(FLOW, code=1)
    (result,) = author.json("test", "--record", "last")["fixtures"]
    assert load_yaml_file(author.dir / result["file"])["ci:until_bash"] is False
