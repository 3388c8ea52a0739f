from pathlib import Path

NAMES = sorted(path.parent.name for path in (Path(__file__).resolve().parents[2] / "workflows").glob("*/fixtures"))


def test_every_bundled_workflow_is_valid_and_passes_its_fixtures_with_no_key_or_repository(project):
    assert all(name in project.wf("list").stdout for name in NAMES) and len(NAMES) == 6
    project.wf("validate", "--strict", *NAMES)
    del project.env["ANTHROPIC_API_KEY"]
    results = project.json("test", *NAMES)["fixtures"]
    assert {each["workflow"] for each in results} == set(NAMES)
    assert [each for each in results if each["problems"] or each["warnings"]] == []
