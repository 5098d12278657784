from ._fit import fit_partitions as fit_partitions
from ._per_channel import PerChannel as PerChannel
