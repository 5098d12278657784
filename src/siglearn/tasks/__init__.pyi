from ._apply import apply as apply
from ._cancel import cancel as cancel
from ._demo import demo as demo
from ._fit import fit as fit
from ._models import models as models
from ._restore import restore as restore
from ._table_model import TableModel as TableModel
from ._track import track as track
