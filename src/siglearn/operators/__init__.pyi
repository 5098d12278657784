from ._delay_matrix import delay_matrix as delay_matrix
