# A frozen backbone whose training features are computed in integers.
epochs: 4
data:
  train: photographs
  size: [32, 32]
  validation: 0.25
model:
  pretrained: backbone
  layers: [layer_norm, dense]
optimizer: adamw
lr: 0.01
minibatch: 6
precision: int8
