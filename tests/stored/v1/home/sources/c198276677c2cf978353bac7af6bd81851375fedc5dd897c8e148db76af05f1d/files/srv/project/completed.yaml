nodes: [{id: greet, bash: echo hello}]
