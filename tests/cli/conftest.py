from tests.support.in_process import flows

__all__ = ["flows"]
