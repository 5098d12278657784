"""How the contract suite sets these models up, and which of scikit-learn's checks do not apply."""

VARIANTS = {"MarkovChain": [{"pseudo_count": 0.5}]}
EXCEPTIONS = {}
