from ._call import make_call as make_call
from ._phantom import make_phantom as make_phantom
