from textwrap import dedent

import pytest

from layerkit.pycaffe.loading import load_module


@pytest.fixture
def write(tmp_path):
    def write(content, name="layer.py"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else dedent(content).encode())
        return path

    return write


@pytest.fixture
def run(write):
    return lambda content, **options: load_module(write(content), **options)


@pytest.fixture
def gain():
    """A layer that Python 3 cannot even read."""
    return dedent("""\
        import caffe
        class Gain(caffe.Layer):
            def setup(self, bottom, top):
                if len(bottom) <> 1:
                    raise ValueError, "one bottom"
                self.blobs.add_blob(1)
                self.blobs[0].data[...] = float(self.param_str or 7 / 2)
            def reshape(self, bottom, top):
                top[0].reshape(*bottom[0].data.shape)
            def forward(self, bottom, top):
                top[0].data[...] = self.blobs[0].data[0] * bottom[0].data
            def backward(self, top, propagate_down, bottom):
                self.blobs[0].diff[0] += (top[0].diff * bottom[0].data).sum()
                if propagate_down[0]:
                    bottom[0].diff[...] = self.blobs[0].data[0] * top[0].diff
        """)
