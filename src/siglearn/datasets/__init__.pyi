from ._call import make_call as make_call
