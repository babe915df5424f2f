"""Where the real applications lie, and what they run with."""

import os
from pathlib import Path

APPS = Path(__file__).parents[1] / "apps"
ENVIRONMENT = os.environ | {"NODE_PATH": "/usr/share/nodejs"}
