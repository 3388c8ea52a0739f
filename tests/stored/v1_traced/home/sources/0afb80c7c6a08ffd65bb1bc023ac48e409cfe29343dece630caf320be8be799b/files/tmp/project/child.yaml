nodes: [{id: say, bash: echo $INPUTS.said}]
inputs: {said: {}}
