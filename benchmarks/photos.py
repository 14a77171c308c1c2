"""Real image data, for model inputs and for calibration."""

import numpy as np
from numpy.typing import NDArray
from PIL import Image
from sklearn.datasets import load_sample_images

IMAGENET_MEAN = np.array([0.485, 0.456, 0.406], np.float32)
IMAGENET_DEVIATION = np.array([0.229, 0.224, 0.225], np.float32)


def photo_crops(count: int, side: int, seed: int = 0) -> NDArray[np.float32]:
    """Normalised square crops of scikit-learn's sample photographs, as [count, 3, side, side]."""
    random = np.random.default_rng(seed)
    photos = [Image.fromarray(pixels) for pixels in load_sample_images().images]
    crops = []
    for index in range(count):
        photo = photos[index % len(photos)]
        extent = random.uniform(0.5, 1.0) * min(photo.size)
        left, top = (random.uniform(0, length - extent) for length in photo.size)
        crops.append(photo.resize((side, side), box=(left, top, left + extent, top + extent)))
    normalised = (np.array(crops, np.float32) / 255 - IMAGENET_MEAN) / IMAGENET_DEVIATION
    return np.ascontiguousarray(normalised.transpose(0, 3, 1, 2), np.float32)
