"""What the console shows of the past of a node that has run again."""

from tests.server.served import held_until
from tests.server.test_view import states, view_of
from tests.support.project import eventually
from wf.language.places import find_places
from wf.runs.context import Context
from wf.server.export import run_page
from wf.server.view.boxes import find_box


def outputs(boxes, *keys):
    return [find_box(boxes, key).attempts[-1].data["node_output"] for key in keys]


def test_a_loop_keeps_its_earlier_iterations_and_a_node_its_earlier_children(flows):
    flows.write(".wf/workflows/leaf.yaml", "nodes: [{id: say, bash: wc -l < n}]")
    run = flows.run("""
        - id: g
          loop_group:
            max_iterations: 5
            until_bash: test $a.output -ge 2
            nodes: [{id: a, bash: echo x >> n; wc -l < n}]
        - {id: sub, depends_on: [g], workflow: leaf}
        """)
    flows.cli("resume", run.id, "--from", "g")
    flows.cli("resume", run.id, "--from", "sub")
    boxes = view_of(flows.context).boxes
    assert outputs(boxes, "g/@1/1/a", "g/@1/2/a", "g/1/a") == ["1", "2", "3"]
    assert outputs(boxes, "sub/@1/say", "sub/say") == ["2", "3"]
    assert set(states(boxes[0].earlier).values()) == {"completed"}
    assert run_page(flows.context, run.row).count('data-key="g/@1/2/a"') == 2


def test_descendants_of_a_node_that_is_running_again_do_not_look_current(project):
    project.run(f"""
        nodes:
          - {{id: a, bash: 'if test -e again; then touch begun; {held_until("go")}; fi'}}
          - {{id: b, depends_on: [a], bash: echo}}
          - {{id: c, depends_on: [b], bash: echo}}
          - {{id: aside, bash: echo}}
        """)
    project.write("again")
    owner = project.start("resume", "last", "--from", "a")
    eventually(lambda: project.has("begun"))
    context = Context(find_places(str(project.dir)))

    def looks():
        return {box.key: box.look for box in view_of(context).boxes}

    eventually(lambda: looks() == {"a": "running", "b": "pending", "c": "pending", "aside": "completed"})
    project.write("go")
    owner.wait()
    assert set(looks().values()) == {"completed"}
    context.close()
