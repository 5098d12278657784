from ._fast_ica import FastICA as FastICA
from ._infomax import InfomaxICA as InfomaxICA
from ._jade import JADE as JADE
from ._separation import amari_distance as amari_distance
