from ._call import make_call as make_call
from ._identification import make_system_identification as make_system_identification
from ._nonlinear_channel import make_nonlinear_channel as make_nonlinear_channel
from ._phantom import make_phantom as make_phantom
from ._sensor_network import make_sensor_network as make_sensor_network
