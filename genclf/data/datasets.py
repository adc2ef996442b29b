"""The bundled penguins table."""

from importlib.resources import files

import pandas as pd

PENGUINS_CREDIT = (
    "Palmer penguins (CC0): Kristen Gorman and Palmer Station LTER, "
    "packaged by Horst, Hill and Gorman."
)


def load_penguins() -> tuple[pd.DataFrame, pd.Series]:
    """The 344 Palmer penguins and their species, with strings and missing cells as recorded.

    The data are CC0, collected by Kristen Gorman and Palmer Station LTER.
    """
    with files(__package__).joinpath("penguins.csv").open(encoding="utf-8") as file:
        table = pd.read_csv(file)
    return table.drop(columns="species"), table["species"]
