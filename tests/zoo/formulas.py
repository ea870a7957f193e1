"""Right functions and gradients, which the right layers use and the wrong ones spoil."""

import numpy as np


def row_sum(x):
    return x.sum(axis=1, keepdims=True)


def row_mean(x):
    return x.mean(axis=1, keepdims=True)


def row_max(x):
    return x.max(axis=1, keepdims=True)


def one_hot(index, like):
    return (np.arange(like.shape[1]) == index.reshape(-1, 1)).astype(like.dtype)


def first_max_gradient(dy, x):
    return dy * one_hot(x.argmax(axis=1), x)


def relu(x):
    return np.maximum(x, 0)


def sigmoid(x):
    return np.exp(-softplus(-x))


def softplus(x):
    return np.logaddexp(0, x)


def sin_gradient(dy, x):
    return dy * np.cos(x)


def half_square(x):
    return (x * x).sum() / 2


def half_square_gradient(dy, x):
    return dy * x


def product_gradient(dy, a, b):
    return dy * b, dy * a


def euclidean(a, b):
    return half_square(a - b) / len(a)


def euclidean_gradient(dy, a, b):
    return dy * (a - b) / len(a), dy * (b - a) / len(a)


def softmax(x):
    e = np.exp(x - row_max(x))
    return e / row_sum(e)


def softmax_gradient(dy, x):
    y = softmax(x)
    return y * (dy - row_sum(dy * y))


def cross_entropy(x, label):
    shifted = x - row_max(x)
    return (one_hot(label, x) * (np.log(row_sum(np.exp(shifted))) - shifted)).sum() / len(x)


def cross_entropy_gradient(dy, x, label):
    return dy * (softmax(x) - one_hot(label, x)) / len(x)


def deviation(x, eps=1e-5):
    return np.sqrt(x.var(axis=1, keepdims=True) + eps)


def layer_norm(x, eps=1e-5):
    return (x - row_mean(x)) / deviation(x, eps)


def layer_norm_gradient(dy, x, eps=1e-5):
    y = layer_norm(x, eps)
    return (dy - row_mean(dy) - y * row_mean(dy * y)) / deviation(x, eps)


def length(x):
    return np.sqrt(row_sum(x * x))


def unit(x):
    return x / length(x)


def unit_gradient(dy, x):
    return (dy - unit(x) * row_sum(dy * unit(x))) / length(x)


def affine(x, w, b):
    return x @ w + b


def affine_gradient(dy, x, w, b):
    return dy @ w.T, x.T @ dy, dy.sum(axis=0)


def patches(x):
    padded = np.pad(x, [(0, 0), (1, 1), (1, 1)])
    return np.lib.stride_tricks.sliding_window_view(padded, (3, 3), axis=(1, 2))


def convolve(x, w):
    """Images (n, h, w) with one 3 x 3 kernel, padded to keep their size."""
    return np.einsum("nhwij,ij->nhw", patches(x), w)


def image_gradient(dy, w):
    return convolve(dy, w[::-1, ::-1])


def kernel_gradient(dy, x):
    return np.einsum("nhwij,nhw->ij", patches(x), dy)


def windows(x):
    """Windows of 3 with a stride of 2 along each row, so that neighbours overlap."""
    return np.lib.stride_tricks.sliding_window_view(x, 3, axis=1)[:, ::2]


def max_pool(x):
    return windows(x).max(axis=2)


def pool_winners(x):
    within = windows(x).argmax(axis=2)
    return np.arange(len(x))[:, None], within + 2 * np.arange(within.shape[1])


def max_pool_gradient(dy, x):
    dx = np.zeros_like(x)
    np.add.at(dx, pool_winners(x), dy)
    return dx


def embed(index, table):
    return table[index.astype(int)]


def embed_gradient(dy, index, table):
    return None, one_hot(index, table.T).T @ dy
