from ._categorical import CategoricalHMM as CategoricalHMM
from ._classifier import HMMClassifier as HMMClassifier
from ._crf import LinearChainCRF as LinearChainCRF
from ._factorial import FactorialHMM as FactorialHMM
from ._gaussian import GaussianHMM as GaussianHMM
