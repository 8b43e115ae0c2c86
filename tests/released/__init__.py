"""What the releases promised, against today's code. Only `record.py` writes to a release's folder: never edit one.

A program that follows the newest release's manual keeps working, and the files that any release stored still open.
What the manual never shows is not pinned, nor is what CHANGELOG.md lists as changed. C programs are pinned as source.
"""

from pathlib import Path

FOLDER = Path(__file__).parent
NEWEST = FOLDER / "1a89302"
