"""The base of the papers' decoders: those with a replaceable recurrent cell."""

import keras

from tfcaption.layers import LSTM
from tfcaption.layers.cell_adapter import CellAdapter
from tfcaption.models.decoder import Decoder


class RecurrentDecoder(Decoder):
    """A `Decoder` whose `cell` is the result of `create_cell`."""

    def create_cell(self) -> keras.Layer:
        """Return the recurrent cell: an `LSTM`, or a Keras cell such as `GRUCell(self.units)`."""
        return LSTM(self.units)

    def add_cell(self) -> None:
        """Set `self.cell`. Call it in `__init__`, after the settings that `create_cell` reads."""
        cell = self.create_cell()
        self.cell = cell if isinstance(cell, LSTM) else CellAdapter(cell, self.units)
