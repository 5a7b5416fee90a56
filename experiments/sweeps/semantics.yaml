name: semantic calculation
method: grid
command: ["${env}", vlnlab, trial, "${args_no_hyphens}"]
program: vlnlab
metric: {name: score, goal: maximize}
parameters:
  recipe: {value: experiments/scales/demo.yaml}
  semantics.mode: {values: [mean, sample, weighted, block]}
  seed: {values: [0, 1, 2]}
