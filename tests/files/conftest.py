import pytest
from made_up_tables import XY, read_files


@pytest.fixture
def read(tmp_path):
    def read(content, roles=XY, **form):
        (tmp_path / "t").write_bytes(content.encode() if isinstance(content, str) else content)
        return read_files([tmp_path / "t"], roles, **form)

    return read
