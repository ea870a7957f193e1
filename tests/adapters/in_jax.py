"""Custom JAX functions, right and wrong. Each case gives a function and its arguments."""

import jax
import jax.numpy as jnp

from tests.adapters.formulas import FORMULAS, X


def array(values=X, dtype="float64"):
    with jax.enable_x64():
        return jnp.asarray(values, dtype)


def custom(forward, backward, forward_rule=None):
    """Make a custom_vjp. `backward` takes the cotangent, then the inputs."""
    function = jax.custom_vjp(lambda *inputs: forward(*inputs))
    function.defvjp(
        lambda *inputs: ((forward_rule or forward)(*inputs), inputs),
        lambda inputs, g: backward(g, *inputs),
    )
    return jax.jit(function)


def custom_sine(tangent):
    function = jax.custom_jvp(lambda x: jnp.sin(x))
    function.defjvp(lambda x, t: (function(*x), tangent(*x, *t)))
    return jax.jit(function)


def _formula(forward, backward, x, dtype):
    function = custom(lambda x: forward(jnp, x), lambda g, x: (backward(jnp, x, g),))
    return lambda: (function, (array(x, dtype),))


def _exp(hold):
    return custom(jnp.exp, lambda g, x: (g * hold(jnp.exp(x)),))


CASES = {name: _formula(*formula) for name, formula in FORMULAS.items()} | {
    "a custom_jvp": lambda: (custom_sine(lambda x, t: t * jnp.cos(x)), (array(),)),
    "exp, to second order": lambda: (_exp(lambda y: y), (array(),)),
    "a custom_jvp with a wrong sign": lambda: (
        custom_sine(lambda x, t: -t * jnp.cos(x)),
        (array(),),
    ),
    "a forward rule with another value": lambda: (
        custom(jnp.sin, lambda g, x: (g * jnp.cos(x),), jnp.cos),
        (array(),),
    ),
    "an argument of ones left out": lambda: (
        custom(jnp.multiply, lambda g, x, w: (g, g * x)),
        (array(), array(X**0)),
    ),
    "a constant slope, to second order": lambda: (_exp(jax.lax.stop_gradient), (array(),)),
    "sine with its own JVP": lambda: (custom_sine(lambda x, t: t * jnp.cos(x)), (array(),)),
    "a JVP with a factor of 2": lambda: (custom_sine(lambda x, t: 2 * t * jnp.cos(x)), (array(),)),
    "a JVP that loses the tangent's sign": lambda: (
        custom_sine(lambda x, t: abs(t) * jnp.cos(x)),
        (array(),),
    ),
}
