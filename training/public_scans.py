"""The public scans in the data folder: how they are stored, and how they are parted for every model."""

import numpy as np

# Folders of lidar/semantickitti.
SINGLES = "singles"  # scans of unknown origin: for training only
TRAINING_FOLDERS = ("00", "02", "03", "04", "06")
TEST_FOLDERS = ("07", "09")
PLACES = (*TRAINING_FOLDERS, *TEST_FOLDERS)

# SemanticKITTI's labels for each of `objects_detect.CLASSES`, standing and moving.
SEMANTIC_KINDS = (30, 254), (31, 32, 253, 255), (10, 13, 18, 20, 252, 257, 258, 259)


def translated(labels: np.ndarray, meanings: dict[int, tuple[int, ...]], dtype: type = np.uint8) -> np.ndarray:
    """Turn a data set's labels into ours, by a table of theirs for each of ours. Any other is 0, the background."""
    return np.select([np.isin(labels, theirs) for theirs in meanings.values()], list(meanings)).astype(dtype)


def xyz_m_of(file: np.lib.npyio.NpzFile) -> np.ndarray:
    """N x 3, also of a scan that is stored as an image."""
    return np.asarray(file["xyz_cm"].reshape(3, -1).T / 100)
