"""Keras on TensorFlow, set up for small nets."""

import os
import threading

from flids_core.errors import FlidsError
from flids_core.learning.loading import loading_keras
from flids_core.processor import check_processor

# TensorFlow reads these once, as it loads. No operation is split over threads, which is the
# fastest for nets this small and adds in a fixed order, so that a seed repeats a run.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "0")
os.environ.setdefault("TF_NUM_INTEROP_THREADS", "-1")
os.environ.setdefault("TF_NUM_INTRAOP_THREADS", "1")
if not os.access(os.path.expanduser("~"), os.W_OK):
    # Keras would take its settings from /tmp, where any user can put them.
    os.environ.setdefault("KERAS_HOME", os.devnull)
check_processor("TensorFlow")

with loading_keras():
    import keras
    import tensorflow as tf

__all__ = ["BUILDING", "keras", "tf"]

if keras.backend.backend() != "tensorflow":
    raise FlidsError(
        f"Keras runs on {keras.backend.backend()} here, and flids trains with TensorFlow:"
        " set KERAS_BACKEND=tensorflow before Python starts."
    )
tf.get_logger().setLevel("ERROR")

BUILDING = threading.RLock()
"""Keras can build or trace for only one thread at a time."""
