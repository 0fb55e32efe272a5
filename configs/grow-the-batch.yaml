# Where decay-the-rate.yaml lowers the rate, this grows the batch (Smith et al. 2018).
epochs: 10
data:                         # from `nirtrain fetch fashion-mnist`
  train:
    inputs: ../data/fashion-mnist/train-images-idx3-ubyte.gz
    labels: ../data/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/fashion-mnist/t10k-labels-idx1-ubyte.gz
model:
  layers: [{type: dense, units: 128}, relu, dense]
optimizer: {type: sgd, momentum: 0.9}
lr:
  base: 0.03
  schedule: {type: drop, after_epochs: [3, 6, 8], factor: 5}
minibatch: {size: 64, schedule: replace_decay}
