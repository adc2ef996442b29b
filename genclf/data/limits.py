"""Sizes past which a fit is refused before anything is allocated."""

MAX_CLASSES = 10_000
MAX_CATEGORIES = 100_000
MAX_COVARIANCE_WIDTH = 10_000
MAX_COVARIANCE_CELLS = 2**28  # covariances x width x width
MAX_JOINT_CELLS = 2**25  # classes x combinations
MAX_TABLE_CELLS = 2**28  # classes x features, words or categories


def check_table_size(n_classes: int, width: int) -> None:
    if n_classes * width > MAX_TABLE_CELLS:
        raise ValueError(
            f"{n_classes:,} classes by {width:,} features or categories is past the limit of "
            f"{MAX_TABLE_CELLS:,} cells. Use fewer features, or merge rare classes."
        )
