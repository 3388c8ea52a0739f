inputs: {who: {default: world}}
env: {MODE: sample}
nodes:
  - {id: plan, prompt: "Plan for $INPUTS.who", effort: low}
  - {id: build, depends_on: [plan], prompt: "Build $plan.output", allowed_tools: [Read]}
  - {id: list, depends_on: [build], bash: "echo '[1]'"}
  - {id: each, depends_on: [list], fan_out: {items: $list.output}, bash: echo $INPUTS.item}
  - {id: turn, depends_on: [each], loop: {prompt: Again, max_iterations: 2, until_bash: "true"}}
  - id: group
    depends_on: [turn]
    loop_group: {max_iterations: 2, until_bash: test $one.output = 1, nodes: [{id: one, bash: echo 1}]}
  - {id: child, depends_on: [group], workflow: ./child.yaml, with: {said: $group.output}}
  - {id: nap, depends_on: [child], wait: {duration_ms: 1}}
  - {id: ok, depends_on: [nap], approval: {message: Ship $child.output}}
  - {id: end, depends_on: [ok], bash: test -e go && echo shipped}
