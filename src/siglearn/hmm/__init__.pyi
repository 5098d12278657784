from ._categorical import CategoricalHMM as CategoricalHMM
from ._gaussian import GaussianHMM as GaussianHMM
