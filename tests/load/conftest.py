import pytest

pytest.register_assert_rewrite("service.wire", "load.rogues", "load.footprint")
