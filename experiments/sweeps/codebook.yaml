name: codebook selection
method: grid
command: ["${env}", vlnlab, trial, "${args_no_hyphens}"]
program: vlnlab
metric: {name: score, goal: maximize}
parameters:
  recipe: {value: experiments/scales/demo.yaml}
  semantics.selection:
    values:
      - {mtm: none, mpm: none, apig: none}
      - {mtm: static, mpm: static, apig: static}
      - {mtm: dynamic, mpm: dynamic, apig: dynamic}
  seed: {values: [0, 1, 2]}
