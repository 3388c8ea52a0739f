import pytest

from wf.errors import WorkflowError
from wf.language.jinja import render_jinja

NAMES = {"args": "{{ 7 * 7 }}", "inputs": {"items": [1.0, None], "on": True}}


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("{{ args }}\n", "{{ 7 * 7 }}\n"),
        ("{{ inputs.items }} {{ inputs.on }}", "[1,null] true"),
        ("{{ inputs.absent | default('none') }}", "none"),
        ("{% for n in range(1, 4) %}{{ n }}{% endfor %}", "123"),
    ],
)
def test_values_print_as_json_and_are_not_rendered_again(source, text):
    assert render_jinja(source, NAMES) == text


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ inputs.absent }}", "absent"),
        ("{{ inputs.keys }}", "no key 'keys'"),
        ("{{ args.__class__.__mro__ }}", "unsafe"),
        ("{{ range.__globals__ }}", "unsafe"),
        ("{{ inputs.items.append(1) }}", "unsafe"),
        ("{{ 'x' * 10 ** 9 }}", "size limit"),
        ("{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}", "1,000,000 steps"),
        ("{% for a in range(99) %}{{ args * 900000 }}{% endfor %}", "50,000,000 characters"),
    ],
)
def test_what_the_sandbox_refuses(source, cause):
    with pytest.raises(WorkflowError, match=cause):
        render_jinja(source, NAMES)


@pytest.mark.parametrize(("reference", "spelling"), [("$ARGUMENTS", "args"), ("$INPUTS.x", 'inputs["x"]')])
def test_a_reference_in_a_template_gets_its_jinja_spelling(folder, reference, spelling):
    (found,) = folder.compile(f"nodes: [{{id: a, template: jinja, prompt: {reference}}}]").diagnostics
    assert (found.code, found.fix) == ("unreplaced", f"write {{{{ {spelling} }}}}")
