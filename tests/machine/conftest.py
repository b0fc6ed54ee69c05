from tests.ckernels.conftest import c  # noqa: F401
