seed: 0
epochs: 3
data:
  train: ../table.csv
  validation: 0.2
  split_seed: 0
  shuffle: true
  target: kind
  ignore: []
  categorical: []
  augment: {flip: false, shift: 0, cutout: 0}
model:
  layers:
  - {type: dense, units: 8, bias: true}
  - {type: tanh}
  - {type: dense, bias: true}
  init: {type: he}
loss: {type: cross_entropy, label_smoothing: 0.0}
optimizer: {type: sgd, momentum: 0.9, form: classic, nesterov: false, weight_decay: 0.0}
lr:
  base: 0.05
  schedule: {type: constant}
  warmup: 0.0
  noise: 0.0
minibatch:
  size: 8
  drop_last: false
  schedule: {type: constant}
keep: last
checkpoint_seconds: 30.0
