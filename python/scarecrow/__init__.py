"""The fast and easy way to train dense neural networks."""

from scarecrow import _core, system
from scarecrow.errors import DeviceError, DivergenceError, ModelFileError
from scarecrow.labels import confusion_matrix, one_hot
from scarecrow.layers.activations import (
    ELULayer,
    ExponentialLayer,
    GELULayer,
    HyperbolicLayer,
    LeakyRectifiedLayer,
    MishLayer,
    RectifiedLayer,
    SELULayer,
    SigmoidLayer,
    SiLULayer,
    SoftmaxLayer,
    SoftplusLayer,
)
from scarecrow.layers.base import Layer
from scarecrow.layers.dense import DenseLayer
from scarecrow.layers.dropout import DropoutLayer
from scarecrow.layers.layer_norm import LayerNormLayer
from scarecrow.layers.residual import ResidualLayer
from scarecrow.loading import load
from scarecrow.losses import BinaryCrossEntropyLoss, CrossEntropyLoss, HuberLoss, QuantileLoss
from scarecrow.many.cross_validation import CrossValidation, cross_validate
from scarecrow.many.ensemble import Ensemble
from scarecrow.many.jobs import Job
from scarecrow.many.search import SearchResult, search
from scarecrow.many.training import train_many
from scarecrow.network import Sequential, mlp
from scarecrow.splitting import split
from scarecrow.system import info
from scarecrow.tracing import Gradients, Trace
from scarecrow.training.checkpoint import Checkpoint
from scarecrow.training.history import History
from scarecrow.training.rules import (
    AdagradTrainer,
    AdamTrainer,
    AdamWTrainer,
    RMSpropTrainer,
    SGDTrainer,
)
from scarecrow.training.schedules import CosineDecay, ExponentialDecay, OneCycle, StepDecay
from scarecrow.training.trainer import Trainer
from scarecrow.training.watching import EarlyStopping, ReduceOnPlateau

__version__ = _core.VERSION
__all__ = [
    "AdagradTrainer",
    "AdamTrainer",
    "AdamWTrainer",
    "BinaryCrossEntropyLoss",
    "Checkpoint",
    "CosineDecay",
    "CrossEntropyLoss",
    "CrossValidation",
    "DenseLayer",
    "DeviceError",
    "DivergenceError",
    "DropoutLayer",
    "ELULayer",
    "EarlyStopping",
    "Ensemble",
    "ExponentialDecay",
    "ExponentialLayer",
    "GELULayer",
    "Gradients",
    "History",
    "HuberLoss",
    "HyperbolicLayer",
    "Job",
    "Layer",
    "LayerNormLayer",
    "LeakyRectifiedLayer",
    "MishLayer",
    "ModelFileError",
    "OneCycle",
    "QuantileLoss",
    "RMSpropTrainer",
    "RectifiedLayer",
    "ReduceOnPlateau",
    "ResidualLayer",
    "SELULayer",
    "SGDTrainer",
    "SearchResult",
    "Sequential",
    "SiLULayer",
    "SigmoidLayer",
    "SoftmaxLayer",
    "SoftplusLayer",
    "StepDecay",
    "Trace",
    "Trainer",
    "confusion_matrix",
    "cross_validate",
    "info",
    "load",
    "mlp",
    "one_hot",
    "search",
    "split",
    "train_many",
]

system.configure()
