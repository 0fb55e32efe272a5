"""What Keras, PyTorch, Lightning, Ludwig and pandas call things, and what we do.

Case, underscores and endings such as `2d`, `Loss` and `LR` are ignored when these are matched.
"""

# Each of our names, with other names for it that people write in the same section.
OTHER_NAMES = {
    "after_epoch": "after at epoch start start_epoch",
    "after_epochs": "at boundaries epochs milestones",
    "avg_pool": "average_pooling",
    "base": "initial initial_learning_rate learning_rate lr max_lr rate value",
    "batch_norm": "batch_normalization",
    "categorical": "categories",
    "cosine": "cosine_annealing",
    "cross_entropy": "bce bce_with_logits categorical_crossentropy ce nll "
    "sparse_categorical_crossentropy",
    "delimiter": "sep separator",
    "dense": "fc fully_connected linear",
    "eps": "epsilon",
    "every": "every_epochs every_n_epochs frequency interval period step_size",
    "exp": "exponential exponential_decay",
    "factor": "growth growth_factor multiplier scale",
    "filters": "channels num_filters out_channels units",
    "global_avg_pool": "adaptive_avg_pool global_average_pooling",
    "he": "he_normal kaiming",
    "huber": "smooth_l1",
    "ignore": "drop exclude",
    "inputs": "images x",
    "kernel": "filter_size size",
    "labels": "targets y",
    "lr": "learning_rate",
    "mae": "l1 mean_absolute_error",
    "max": "cap limit max_batch max_batch_size max_minibatch max_size maximum",
    "minibatch": "batch batch_size",
    "mse": "l2 mean_squared_error",
    "peak": "pct_start",
    "plateau": "reduce_lr_on_plateau",
    "ramp": "ramp_epochs ramp_time warmup",
    "rate": "p",
    "size": "initial_size image_size kernel kernel_size pool_size start_size",
    "slope": "alpha negative_slope",
    "target": "label y",
    "train": "file path",
    "type": "kind name",
    "units": "hidden_size neurons out_features output_size size",
    "validation": "val val_split",
    "xavier": "glorot glorot_uniform",
}

# Each of our keys, with other names for it that people write in any section.
OTHER_PLACES = {
    "data.target": "label_column output_features target_column",
    "data.validation": "test_size val_size val_split validation_split",
    "early_stopping.patience": "early_stop",
    "epochs": "max_epochs n_epochs num_epochs",
    "keep": "restore_best_weights save_best_only",
    "loss": "criterion loss_function",
    "lr": "base_lr learning_rate lr max_lr",
    "lr.schedule": "learning_rate_scheduler lr_schedule lr_scheduler scheduler",
    "lr.warmup": "warmup_epochs",
    "minibatch.max": "max_batch max_batch_size max_size",
    "minibatch.size": "batch_size train_batch_size",
    "model.init": "kernel_initializer weights_initializer",
    "model.layers": "combiner hidden_layer_sizes hidden_layers num_layers",
    "optimizer.clip_norm": "clipnorm gradient_clip_val gradient_clipping max_grad_norm",
    "optimizer.weight_decay": "kernel_regularizer regularization_lambda",
    "seed": "random_seed random_state",
}

# Keys that have no counterpart with the same meaning.
KEY_ADVICE = {
    "accumulate_grad_batches gradient_accumulation_steps": "minibatch.size is the whole batch, "
    "and minibatch.micro how much of it to compute at once",
    "accelerator backend device": "choose it on the command line, with --backend",
    "activation": "an activation is a layer of its own, such as `- relu`",
    "dropout": "dropout is a layer of its own: `- {type: dropout, rate: 0.1}`",
    "from_logits": "the loss always takes logits; remove this",
    "gamma": "`drop` and `plateau` divide the rate by `factor`, so a gamma of 0.1 is `factor: 10`",
    "eta_min final_lr min_lr": "`target_factor: 100` ends the run at a hundredth of lr.base",
    "in_channels in_features input_dim input_shape num_features": "the size of a layer's input "
    "follows from the data; remove this",
    "input_features": "every column but data.target and data.ignore is an input; remove this",
    "metrics": "eval gives them all; name the one to train for with `metric`, at the top level",
    "monitor": "name it with `metric`, at the top level",
    "n_jobs num_workers threads": "choose it on the command line, with --threads",
    "t_max total_steps": "a schedule always spans the run; remove this",
    "trainer training": "epochs, optimizer, lr and minibatch go at the top level",
    "warmup_steps": "use lr.warmup, which counts epochs",
}

LAYER_ADVICE = {
    "activation": "name the function itself, as in `- relu`",
    "flatten": "a dense layer flattens its input; remove this layer",
    "input": "the input's shape comes from the data; remove this layer",
    "normalization rescaling": "inputs are scaled as data.normalize says; remove this layer",
    "random_crop random_flip random_translation": "use data.augment in place of this layer",
    "softmax log_softmax": "the loss already includes softmax; remove this layer",
}

RATE_SCHEDULE_ADVICE = {
    "step step_decay": "to divide the rate by 10 every 3 epochs, write "
    "`schedule: {type: drop, every: 3, factor: 10}`",
    "explicit multistep piecewise piecewise_constant": "to divide the rate by 10 after epochs 30 "
    "and 60, write `schedule: {type: drop, after_epochs: [30, 60], factor: 10}`",
    "warmup linear_warmup": "a warm-up has its own key, as in `lr: {base: 0.1, warmup: 2}`",
}

# Each table applies where the type that names it can be chosen.
TYPE_ADVICE = {"dense": LAYER_ADVICE, "cosine": RATE_SCHEDULE_ADVICE}
