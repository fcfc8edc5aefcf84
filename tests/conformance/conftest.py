import pytest


@pytest.fixture(scope="session", autouse=True)
def triton_settings(tmp_path_factory):
    """Triton compiles into a cache of this run's own, and as its default was when it was pinned."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("TRITON_CACHE_DIR", str(tmp_path_factory.mktemp("triton")))
        patch.setenv("TRITON_DEFAULT_FP_FUSION", "1")
        yield
