# The convolutional model of ggml's MNIST example. Published: 98.46%.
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
  init: xavier
  layers:
    - {type: conv, filters: 8, kernel: 3, padding: same}
    - relu
    - {type: max_pool, size: 2}
    - {type: conv, filters: 16, kernel: 3, padding: same}
    - relu
    - {type: max_pool, size: 2}
    - dense
optimizer: adam
lr: 0.001
minibatch: {size: 1000, micro: 500}
