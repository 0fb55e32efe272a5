seed: 0
epochs: 4
data:
  train: ../images.npz
  validation: 0.2
  split_seed: 0
  shuffle: true
  ignore: []
  categorical: []
  augment: {flip: true, shift: 1, cutout: 2}
model:
  layers:
  - {type: conv, filters: 4, kernel: 3, stride: 1, padding: 0, bias: false}
  - {type: batch_norm, group: 8, eps: 1.0e-05, momentum: 0.1}
  - {type: tanh}
  - {type: avg_pool, size: 2}
  - {type: dropout, rate: 0.2}
  - {type: dense, bias: true}
  init: {type: he}
loss: {type: cross_entropy, label_smoothing: 0.0}
optimizer:
  type: adam
  betas: [0.9, 0.999]
  eps: 1.0e-08
  weight_decay: 0.0
lr:
  base: 0.02
  schedule: {type: plateau, factor: 2.0, patience: 1}
  warmup: 0.0
  noise: 0.3
minibatch:
  size: 16
  drop_last: false
  schedule: {type: step, every: 2, factor: 2.0, ramp: 2}
early_stopping: {patience: 3}
keep: best
checkpoint_seconds: 0.0
