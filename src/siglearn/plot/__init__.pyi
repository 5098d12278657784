from ._figures import curves as curves
from ._figures import estimate as estimate
from ._figures import images as images
from ._figures import scatter as scatter
from ._figures import signals as signals
from ._learning_curves import learning_curves as learning_curves
from ._regions import decision_regions as decision_regions
from ._tree import tree as tree
