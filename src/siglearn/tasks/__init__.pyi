from ._cancel import cancel as cancel
from ._demo import demo as demo
