"""Utilities for parameters, gradients and sequences."""

# ruff: noqa: F403
from lamina.nn.utils import parametrizations as parametrizations
from lamina.nn.utils import parametrize as parametrize
from lamina.nn.utils import rnn as rnn
from lamina.nn.utils._reparametrization import *
from lamina.nn.utils.clip_grad import *
from lamina.nn.utils.convert_parameters import *
from lamina.nn.utils.init import *
