# Float pictures that are resized.
epochs: 4
data:
  train: scans
  size: [20, 27]
  validation: 0.25
model:
  layers: [dense]
lr: 0.001
minibatch: 6
