# A penguin's species from its measurements: the bundled table of 344 rows. Nothing to download.
epochs: 60
data:
  train: ../data/fixtures/penguins.csv
  target: species
  validation: 0.2
model:
  layers:
    - {type: dense, units: 64}
    - relu
    - dense                   # one output per class, counted in the data
optimizer: {type: adamw, weight_decay: 0.1}
lr: {base: 0.005, schedule: one_cycle}
minibatch: 16
