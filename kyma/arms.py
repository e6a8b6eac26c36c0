"""The model behind each value of the `arm` factor."""

from kyma.baselines import gnn, mlp, sequential
from kyma.substrate import substrate
from kyma.transformer import transformer

_SUBSTRATE = substrate(steps=60)

ARMS = {
    "substrate": _SUBSTRATE,
    # Within 10% of the substrate's 108 parameters.
    "mlp": mlp(width=5),
    "gnn": gnn(width=4),
    "transformer": transformer(width=3),
    # Diagnostics: staging without oscillators, and far more capacity.
    "sequential": sequential(width=2),
    "mlp_large": mlp(width=64),
    "gnn_large": gnn(width=16),
    "transformer_large": transformer(width=16),
    # The ablation.
    "full": _SUBSTRATE,
    "phasor": substrate(steps=None),
    "pairwise": substrate(steps=60, triadic=False),
    "short": substrate(steps=5),
}
