# Pictures of many sizes and formats, with augmentation and a convolution.
epochs: 4
data:
  train: photographs
  size: [12, 12]
  validation: 0.25
  augment: {flip: true, shift: 1}
model:
  layers: [{type: conv, filters: 8, kernel: 3}, batch_norm, relu, max_pool, dense]
optimizer: {type: sgd, momentum: 0.9}
lr: 0.01
minibatch: 6
