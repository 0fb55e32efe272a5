# A small transformer, in bfloat16.
epochs: 3
data:
  train: photographs
  size: [8, 8]
  validation: 0.25
model:
  layers:
    - {type: conv, filters: 8, kernel: 4, stride: 4}
    - positions
    - {type: residual, layers: [layer_norm, {type: attention, heads: 2}]}
    - global_avg_pool
    - dense
precision: bfloat16
lr: 0.01
minibatch: 6
