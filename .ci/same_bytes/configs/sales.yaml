# Partitioned Parquet, a regression, and both schedules.
epochs: 5
data:
  train: sales
  target: price
model:
  layers: [{type: dense, units: 16}, gelu, {type: dropout, rate: 0.1}, dense]
lr: {base: 0.01, schedule: cosine}
minibatch: {size: 16, schedule: {type: step, every: 3}}
