from ._model_file import load as load
from ._model_file import save as save
from ._read_table import read_table as read_table
