nodes:
  - id: group
    loop_group:
      max_iterations: 2
      until_bash: test $grow.output = xx
      nodes:
        - {id: grow, bash: echo x$LOOP_PREV.grow.output | tee -a log}
        - id: each
          depends_on: [grow]
          fan_out: {items: '[1, 2]', join: all_success}
          bash: '[ $grow.output$INPUTS.item != xx2 ] || [ -e go ] && echo $grow.output$INPUTS.item | tee -a log'
