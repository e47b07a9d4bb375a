"""Train a small captioner from a few clean captions, noisy text and unlabelled images.

Results are plain dicts, with the keys that the command line prints with `--json`. Progress goes to the logger `limn`.
"""

from limn._jobs import clean, load, score, train
from limn._model import Model
from limn._native import __version__
from limn._results import Answer, Caption, Cleaned, Fit
from limn._settings import Options

__all__ = ["Answer", "Caption", "Cleaned", "Fit", "Model", "Options", "__version__", "clean", "load", "score", "train"]
