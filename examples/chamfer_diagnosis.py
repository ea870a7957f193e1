"""`check` needs no step or threshold, and finds a second bug that Caffe's checker cannot see."""

from reported_chamfer import ReportedChamfer, clouds

import layerkit as lk

if __name__ == "__main__":
    print(lk.check(ReportedChamfer(), clouds(), raise_exception=False), end="\n\n")
    print(lk.check(lk.layers.ChamferDistanceLoss(), clouds()))
