from ._model_file import load as load
from ._model_file import save as save
