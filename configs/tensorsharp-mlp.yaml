# TensorSharp's MNIST perceptron: sigmoid outputs against one-hot targets.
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
    - {type: dense, units: 100}
    - sigmoid
    - dense
    - sigmoid
loss: mse
optimizer: {type: sgd, momentum: 0.9}
lr: 0.1
minibatch: {size: 50, drop_last: true}
