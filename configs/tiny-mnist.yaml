# A small convolutional network on the 1,200 bundled MNIST digits. Nothing to download.
epochs: 8
data:
  train:
    inputs: ../data/fixtures/tiny-mnist/train-images-idx3-ubyte.gz
    labels: ../data/fixtures/tiny-mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/fixtures/tiny-mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/fixtures/tiny-mnist/t10k-labels-idx1-ubyte.gz
model:
  layers:
    - {type: conv, filters: 16, kernel: 3}
    - relu
    - {type: max_pool, size: 2}
    - {type: conv, filters: 32, kernel: 3}
    - relu
    - {type: max_pool, size: 2}
    - dense                   # one output per class, counted in the data
optimizer: adam
lr: 0.003
minibatch: 32
