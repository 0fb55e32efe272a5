# The batch size doubles every 3 epochs, and the rate follows it over a 2-epoch ramp.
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
  max: 128
  schedule: {type: step, every: 3, factor: 2, ramp: 2}
