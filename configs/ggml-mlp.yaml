# The fully connected model of ggml's MNIST example. Published: 97.94%.
epochs: 30
data:                         # from `nirtrain fetch mnist`
  train:
    inputs: ../data/mnist/train-images-idx3-ubyte.gz
    labels: ../data/mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/mnist/t10k-labels-idx1-ubyte.gz
  validation: 0.05
model:
  init: pytorch
  layers:
    - {type: dense, units: 500}
    - relu
    - dense
optimizer: adam
lr: 0.001
minibatch: {size: 1000, micro: 500}
