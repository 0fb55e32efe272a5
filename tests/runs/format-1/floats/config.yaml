seed: 0
epochs: 2
data:
  train: ../floats.npz
  validation: 0.25
  split_seed: 0
  shuffle: true
  ignore: []
  categorical: []
  augment: {flip: false, shift: 0, cutout: 0}
model:
  layers:
  - {type: dense, units: 4, bias: true}
  - {type: tanh}
  - {type: dense, bias: true}
  init: {type: he}
loss: {type: mse}
optimizer:
  type: adam
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0.0
lr:
  base: 0.0001
  schedule: {type: constant}
  warmup: 0.0
  noise: 0.0
minibatch:
  size: 3
  drop_last: false
  schedule: {type: constant}
keep: last
checkpoint_seconds: 30.0
