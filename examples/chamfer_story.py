"""Why did a Chamfer loss that agreed with PyTorch fail Caffe's CheckGradientExhaustive?"""

import numpy as np
from reported_chamfer import ReportedChamfer, clouds, squared_distances

import layerkit as lk


def mismatches(layer: lk.Layer, step: float, loss_weight: float) -> list[lk.Mismatch]:
    checker = lk.GradientChecker(step, threshold=1e-2, loss_weight=loss_weight)
    bottom = [lk.Blob.from_array(cloud) for cloud in clouds()]
    report = checker.check_gradient_exhaustive(layer, bottom, [lk.Blob()], raise_exception=False)
    return report.mismatches


def neighbours_that_change(entry: lk.Mismatch, step: float) -> int:
    """How many points have another nearest neighbour at the other end of the step."""
    nearest = []
    for move in (-step, step):
        moved = clouds()
        moved[entry.blob_id].flat[entry.feat_id] += move
        distances = squared_distances(*moved)
        nearest.append(np.hstack([distances.argmin(axis=2), distances.argmin(axis=1)]))
    return np.count_nonzero(nearest[0] != nearest[1])


def main() -> None:
    print("A Chamfer loss agreed with PyTorch, yet failed Caffe's GradientChecker(1e-2, 1e-2).\n")

    found = mismatches(ReportedChamfer(), step=1e-2, loss_weight=2)
    ratio = np.median([entry.estimated / entry.computed for entry in found])
    print(f"1. As reported, at the checker's loss_weight of 2: {len(found)} mismatches.")
    print(f"   The estimate is {ratio:.3f} times the computed value (the median ratio).")
    print("   The checker sends 2 in as the top diff, and this backward never multiplies by it.\n")

    found = mismatches(ReportedChamfer(), step=1e-2, loss_weight=1)
    print(f"2. The same layer at loss_weight 1: {len(found)} mismatches.")
    print("   A top diff of 1 hides the bug, which is why the checker uses 2.\n")

    found = mismatches(lk.layers.ChamferDistanceLoss(), step=1e-2, loss_weight=2)
    print(f"3. After the fix, `gradient * top[0].diff`: {len(found)} mismatch.")
    for entry in found:
        print(
            f"   Blob {entry.blob_id}, feature {entry.feat_id}: "
            f"computed {entry.computed:.5g}, estimated {entry.estimated:.5g}.\n"
            f"   Within that step, {neighbours_that_change(entry, 1e-2)} nearest neighbour "
            "changes: the estimate is wrong, not the layer.\n"
        )

    found = mismatches(lk.layers.ChamferDistanceLoss(), step=1e-3, loss_weight=2)
    print(f"4. The fixed layer at step 1e-3: {len(found)} mismatches.")


if __name__ == "__main__":
    main()
