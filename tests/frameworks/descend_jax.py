"""Gradient descent in JAX. It prints the same from run to run."""

import os

os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
os.environ["XLA_FLAGS"] = "--xla_gpu_autotune_level=0"

import jax
import jax.numpy as jnp

assert jax.default_backend() == "gpu"
inputs = jax.random.normal(jax.random.key(1), (256, 64))
step = jax.jit(jax.value_and_grad(lambda weights: jnp.mean((jnp.tanh(inputs @ weights) - 0.5) ** 2)))
weights = jnp.full((64, 8), 0.01)
for _ in range(20):
    loss, gradient = step(weights)
    weights = weights - 0.1 * gradient
    print(float(loss).hex())
