from tests.evaluation.conftest import mini, run, solves

__all__ = ["mini", "run", "solves"]
