# A small vision transformer (Dosovitskiy et al. 2021), on Fashion-MNIST.
epochs: 10
data:                         # from `nirtrain fetch fashion-mnist`
  train:
    inputs: ../data/fashion-mnist/train-images-idx3-ubyte.gz
    labels: ../data/fashion-mnist/train-labels-idx1-ubyte.gz
  test:
    inputs: ../data/fashion-mnist/t10k-images-idx3-ubyte.gz
    labels: ../data/fashion-mnist/t10k-labels-idx1-ubyte.gz
  validation: 0.05
  normalize: standardize
model:
  init: pytorch
  layers:
    # Each 7x7 patch becomes a token: one pixel of a 4x4 image with 64 channels.
    - {type: conv, filters: 64, kernel: 7, stride: 7}
    - positions
    - &attend
      type: residual
      layers: [layer_norm, {type: attention, heads: 4}]
    - &mlp
      type: residual
      layers:
        - layer_norm
        - {type: conv, filters: 128, kernel: 1}
        - gelu
        - {type: conv, filters: 64, kernel: 1}
    # The same two blocks again, with weights of their own.
    - *attend
    - *mlp
    - layer_norm
    - global_avg_pool
    - dense
loss: {type: cross_entropy, label_smoothing: 0.1}
optimizer: {type: adamw, weight_decay: 0.05}
lr: {base: 0.005, schedule: one_cycle}
minibatch: 128
