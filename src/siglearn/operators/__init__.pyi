from ._convolution import convolution_operator as convolution_operator
from ._delay_matrix import delay_matrix as delay_matrix
from ._frames import Frame as Frame
from ._frames import GaborFrame as GaborFrame
from ._sensing import sensing_operator as sensing_operator
from ._transforms import transform_operator as transform_operator
