from . import adaptive as adaptive
from . import bayes as bayes
from . import classify as classify
from . import convex as convex
from . import datasets as datasets
from . import hmm as hmm
from . import io as io
from . import kernel_machines as kernel_machines
from . import kernels as kernels
from . import linear as linear
from . import mixture as mixture
from . import operators as operators
from . import plot as plot
from . import sampling as sampling
from . import sparse as sparse
from . import statespace as statespace
from . import stats as stats
from . import tasks as tasks
from . import trees as trees
from .core.errors import DivergenceError as DivergenceError
from .core.errors import InputError as InputError
from .core.errors import ModelFileError as ModelFileError
from .core.errors import RankWarning as RankWarning
from .core.iteration import ConvergenceWarning as ConvergenceWarning
from .io import load as load
from .io import save as save

__version__: str
