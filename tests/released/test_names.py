from pathlib import Path

from tests.released.names import RECORDED, names


def test_every_released_name_still_works():
    lost = set(RECORDED.read_text("utf-8").splitlines()) - names(Path(__file__).parents[2])
    assert not lost, "\n".join(sorted(lost))
