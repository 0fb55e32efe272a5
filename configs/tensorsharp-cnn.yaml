# TensorSharp's convolutional MNIST model.
epochs: 10
data:                         # from `nirtrain fetch mnist`
  train:
    inputs: ../data/mnist/train-images-idx3-ubyte.gz
    labels: ../data/mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/mnist/t10k-labels-idx1-ubyte.gz
  validation: 0
  shuffle: false
model:
  init: pytorch
  layers:
    - {type: conv, filters: 20, kernel: 5}
    - {type: max_pool, size: 2, stride: 1}
    - relu
    - {type: conv, filters: 40, kernel: 5}
    - {type: max_pool, size: 2, stride: 1}
    - relu
    - {type: dropout, rate: 0.5}
    - {type: dense, units: 1000}
    - relu
    - {type: dropout, rate: 0.5}
    - dense
loss: cross_entropy
optimizer: {type: sgd, momentum: 0.9}
lr: 0.001
minibatch: {size: 50, drop_last: true}
