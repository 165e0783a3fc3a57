"""Devices and hosts. No other part of the package knows how many there are."""

from t2t_jax.parallel.layout import AXIS, Layout

__all__ = ["AXIS", "Layout"]
