seed: 0
epochs: 3
data:
  train: ../tickets.csv
  validation: 0.3
  split_seed: 0
  shuffle: true
  target_scale: linear
  target: [status, cost, tags]
  tags: {tags: ;}
  ignore: [note, code, day]
  categorical: []
  numeric: []
  dates: []
  text: []
  missing: []
  units: {}
  beside: []
  skip_unreadable: false
  resize: stretch
  augment: {flip: false, shift: 0, cutout: 0}
refit: false
model:
  freeze: true
  freeze_statistics: true
  layers:
  - {type: dense, units: 3, bias: true}
  - {type: relu}
  - {type: dense, bias: true}
  init: {type: he}
optimizer:
  type: adam
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0.0
  groups: []
lr:
  base: 0.03
  schedule: {type: constant}
  warmup: 0.0
  noise: 0.0
minibatch:
  size: 16
  drop_last: false
  schedule: {type: constant}
  measure_noise: false
keep: last
precision: float32
checkpoint_seconds: 30.0
