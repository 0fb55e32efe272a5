"""The usual short script: a logistic regression on DINOv2's features. It prints the accuracy.

python -m benchmarks.peers.dinov2_script FOLDER    # with train/<class>/ and test/<class>/
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

NAME = "facebook/dinov2-small"
BATCH = 16
processor = AutoImageProcessor.from_pretrained(NAME, local_files_only=True)
model = AutoModel.from_pretrained(NAME, local_files_only=True).eval()


@torch.inference_mode()
def features(split: str) -> tuple[np.ndarray, list[str]]:
    paths = sorted(Path(sys.argv[1], split).glob("*/*"))
    found = []
    for start in range(0, len(paths), BATCH):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
        found.append(model(**processor(images, return_tensors="pt")).pooler_output)
    return np.concatenate(found), [path.parent.name for path in paths]


print(LogisticRegression(max_iter=1000).fit(*features("train")).score(*features("test")))
