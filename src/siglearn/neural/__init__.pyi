from ._autoencoder import Autoencoder as Autoencoder
from ._belief import DeepBeliefNetwork as DeepBeliefNetwork
from ._convnet import ConvNetClassifier as ConvNetClassifier
from ._elm import ELMClassifier as ELMClassifier
from ._elm import ELMRegressor as ELMRegressor
from ._mlp_classifier import MLPClassifier as MLPClassifier
from ._mlp_regressor import MLPRegressor as MLPRegressor
from ._rbm import RBM as RBM
