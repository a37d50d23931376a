"""The command line: argument parsing and printing. No other package knows a flag's name.

The names exported here serve other command-line programs, such as the studies in `experiments/`.
"""

from tfcaption.cli.errors import run_command
from tfcaption.cli.options import add_data_options, get_data_options
from tfcaption.cli.startup import import_tensorflow

__all__ = ["add_data_options", "get_data_options", "import_tensorflow", "run_command"]
