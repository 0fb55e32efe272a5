# The one-epoch recipe of train_mnist_fast. Published: 99.04%.
epochs: 1
data:                         # from `nirtrain fetch mnist`
  train:
    inputs: ../data/mnist/train-images-idx3-ubyte.gz
    labels: ../data/mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/mnist/t10k-labels-idx1-ubyte.gz
  validation: 0
  normalize: standardize
model:
  init: pytorch
  layers:
    - {type: conv, filters: 24, kernel: 5}
    - {type: max_pool, size: 2}
    - relu
    - {type: conv, filters: 32, kernel: 3}
    - {type: max_pool, size: 2}
    - relu
    - {type: dense, units: 256}
    - relu
    - dense
optimizer: {type: adam, betas: [0.7, 0.9]}
lr: {base: 0.01, schedule: one_cycle}
minibatch: 256
