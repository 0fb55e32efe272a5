# Each change of batch size and rate is listed. `nirtrain plan` shows the result.
epochs: 10
data:
  train:
    inputs: ../data/fixtures/tiny-mnist/train-images-idx3-ubyte.gz
    labels: ../data/fixtures/tiny-mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/fixtures/tiny-mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/fixtures/tiny-mnist/t10k-labels-idx1-ubyte.gz
model:
  layers:
    - {type: dense, units: 64}
    - relu
    - dense
optimizer: sgd
lr: 0.1
minibatch:
  size: 32
  schedule:
    type: explicit
    steps:
      - {after_epoch: 2, size: 64, lr: 0.2}
      - {after_epoch: 4, size: 128, lr: 0.3, ramp: 3}
      - {after_epoch: 8, size: 256}
