from tests.recovery.conftest import driver

__all__ = ["driver"]
