"""Where operators come from. Unlike the registry, this can be asked without importing Numba."""

from __future__ import annotations

from importlib.metadata import EntryPoints, entry_points

USER_PREFIX = "emu_user_"
"""Starts the name of the module that a user's file is run as."""


def installed() -> EntryPoints:
    return entry_points(group="emu.operators")
