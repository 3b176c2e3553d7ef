"""Layers, losses and the `Module` that they are built from."""

# ruff: noqa: F403
from lamina.nn import attention as attention
from lamina.nn import functional as functional
from lamina.nn import init as init
from lamina.nn import modules as modules
from lamina.nn import parallel as parallel
from lamina.nn import quantization as quantization
from lamina.nn import utils as utils
from lamina.nn.modules.activation import *
from lamina.nn.modules.batchnorm import *
from lamina.nn.modules.container import *
from lamina.nn.modules.conv import *
from lamina.nn.modules.distance import *
from lamina.nn.modules.dropout import *
from lamina.nn.modules.flatten import *
from lamina.nn.modules.fold import *
from lamina.nn.modules.instancenorm import *
from lamina.nn.modules.linear import *
from lamina.nn.modules.loss import *
from lamina.nn.modules.module import *
from lamina.nn.modules.normalization import *
from lamina.nn.modules.padding import *
from lamina.nn.modules.pixelshuffle import *
from lamina.nn.modules.pooling import *
from lamina.nn.modules.rnn import *
from lamina.nn.modules.sparse import *
from lamina.nn.modules.transformer import *
from lamina.nn.modules.upsampling import *
from lamina.nn.parallel import DataParallel as DataParallel
from lamina.nn.parameter import *
