"""A script such as forks have. An audit must not run it, since it defines no layer."""

import caffe


class Schedule:
    def forward(self, step):
        return 0.01 * 0.1 ** (step // 1000)


solver = caffe.SGDSolver("solver.prototxt")
solver.solve()
