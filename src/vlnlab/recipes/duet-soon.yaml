extends: [parts/duet, parts/soon]
