extends: [parts/duet, parts/r4r]
pretrain:
  tasks: {mrc: 0}
