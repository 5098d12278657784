from ._additive import SparseAdditiveRegressor as SparseAdditiveRegressor
from ._fisher import KernelFisherDiscriminant as KernelFisherDiscriminant
from ._kernel_ridge import KernelRidge as KernelRidge
from ._perceptron import KernelPerceptron as KernelPerceptron
from ._svc import SVC as SVC
from ._svr import SVR as SVR
from ._volterra import VolterraRegressor as VolterraRegressor
from ._wiener_hammerstein import WienerHammerstein as WienerHammerstein
