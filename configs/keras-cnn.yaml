# Keras's simple MNIST convnet, 34,826 parameters. Published: 99.22%.
epochs: 15
data:                         # from `nirtrain fetch mnist`
  train:
    inputs: ../data/mnist/train-images-idx3-ubyte.gz
    labels: ../data/mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/mnist/t10k-labels-idx1-ubyte.gz
  validation: 0.1
model:
  init: xavier
  layers:
    - {type: conv, filters: 32, kernel: 3}
    - relu
    - {type: max_pool, size: 2}
    - {type: conv, filters: 64, kernel: 3}
    - relu
    - {type: max_pool, size: 2}
    - {type: dropout, rate: 0.5}
    - dense
optimizer: adam
lr: 0.001
minibatch: 128
