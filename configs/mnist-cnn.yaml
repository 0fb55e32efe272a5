# Over 99% on the full MNIST, in three epochs.
epochs: 3
data:                         # from `nirtrain fetch mnist`
  train:
    inputs: ../data/mnist/train-images-idx3-ubyte.gz
    labels: ../data/mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/mnist/t10k-labels-idx1-ubyte.gz
  validation: 0.05
model:
  layers:
    - {type: conv, filters: 16, kernel: 5}
    - relu
    - {type: max_pool, size: 2}
    - {type: conv, filters: 32, kernel: 3}
    - relu
    - {type: max_pool, size: 2}
    - {type: dense, units: 128}
    - relu
    - dense
loss: {type: cross_entropy, label_smoothing: 0.1}
optimizer: adam
lr: {base: 0.008, schedule: one_cycle}
minibatch: 128
