from ._encode import sparse_encode as sparse_encode
from ._exhaustive import sparsest_solutions as sparsest_solutions
from ._guarantees import mutual_coherence as mutual_coherence
from ._guarantees import recovery_guarantees as recovery_guarantees
from ._patches import restore_patches as restore_patches
from ._phase_transition import phase_transition as phase_transition
from ._pulse_stream import recover_pulse_stream as recover_pulse_stream
from ._total_variation import restore_total_variation as restore_total_variation
