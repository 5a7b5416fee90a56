# |S|, lambda and gamma. These sizes suit the demo's tokens; the paper has 1,000 of the dVAE's 8,192.
name: dynamic codebook
method: random
run_cap: 20
command: ["${env}", vlnlab, trial, "${args_no_hyphens}"]
program: vlnlab
metric: {name: score, goal: maximize}
parameters:
  recipe: {value: experiments/scales/demo.yaml}
  semantics.size: {values: [16, 32, 64, 128]}
  semantics.momentum: {distribution: uniform, min: 0.0, max: 0.99}
  semantics.difficulty: {distribution: log_uniform_values, min: 0.1, max: 10.0}
