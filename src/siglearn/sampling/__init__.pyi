from ._diagnostics import effective_sample_size as effective_sample_size
from ._diagnostics import rhat as rhat
from ._hamiltonian import HamiltonianMonteCarlo as HamiltonianMonteCarlo
from ._no_u_turn import NoUTurnSampler as NoUTurnSampler
