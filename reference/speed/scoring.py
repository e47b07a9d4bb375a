"""pycocoevalcap on a manifest whose first captions are the predictions: `python -m speed.scoring MANIFEST COUNT`."""

import sys
from pathlib import Path

from check_scores import official_scores, read_images

if __name__ == "__main__":
    print(official_scores(read_images(Path(sys.argv[1]))[: int(sys.argv[2])]))
