import resource

import numpy as np
import pytest

from deltarig.kernels.cache import cache_folder
from deltarig.offline.trajectory.spool import LARGE_BYTES, gathered


def test_want_of_room_names_the_folder_and_leaves_nothing_in_it(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    usual = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (LARGE_BYTES, usual[1]))
    try:
        with pytest.raises(OSError, match=str(cache_folder())):
            gathered([np.zeros(LARGE_BYTES)])
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, usual)
    assert not list(cache_folder().iterdir())
