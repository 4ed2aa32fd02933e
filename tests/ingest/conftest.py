from tests.recovery.conftest import broken_store, driver, rig, saver

__all__ = ["broken_store", "driver", "rig", "saver"]
