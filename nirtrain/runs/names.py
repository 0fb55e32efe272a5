"""The names of the files in a run folder, and the limits on their sizes."""

CONFIG = "config.yaml"
RECORD = "run.json"
METRICS = "metrics.jsonl"
STEPS = "steps.bin"
MODEL = "model.safetensors"
SAMPLES = "samples.safetensors"
PREPROCESSING = "preprocessing.safetensors"
SUMMARY = "summary.safetensors"
BACKBONE = "backbone.safetensors"
CHECKPOINT = "checkpoint.safetensors"
PREVIOUS_CHECKPOINT = "checkpoint.previous.safetensors"
FINISHED_CHECKPOINT = "checkpoint.finished.safetensors"
LOCK = ".lock"

MOST_RECORD_BYTES = 256 * 2**20
MOST_METRICS_BYTES = 2**30
