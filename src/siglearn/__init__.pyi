from . import adaptive as adaptive
from . import datasets as datasets
from . import io as io
from . import operators as operators
from . import tasks as tasks
from .core.errors import DivergenceError as DivergenceError
from .core.errors import InputError as InputError
from .core.errors import ModelFileError as ModelFileError
from .io import load as load
from .io import save as save

__version__: str
