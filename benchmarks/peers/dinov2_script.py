"""The usual ten lines: DINOv2's frozen features and a logistic regression. Prints the accuracy.

python -m benchmarks.peers.dinov2_script FOLDER    # with train/<class>/ and test/<class>/
"""

import sys
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from transformers import AutoImageProcessor, AutoModel

NAME, BATCH = "facebook/dinov2-small", 16
processor = AutoImageProcessor.from_pretrained(NAME, local_files_only=True)
model = AutoModel.from_pretrained(NAME, local_files_only=True).eval()


@torch.inference_mode()
def features(split: str) -> tuple[np.ndarray, list[str]]:
    paths, found = sorted(Path(sys.argv[1], split).glob("*/*")), []
    for start in range(0, len(paths), BATCH):
        images = [Image.open(path).convert("RGB") for path in paths[start : start + BATCH]]
        found.append(model(**processor(images, return_tensors="pt")).pooler_output)
    return np.concatenate(found), [path.parent.name for path in paths]


print(LogisticRegression(max_iter=1000).fit(*features("train")).score(*features("test")))
