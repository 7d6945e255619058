"""Locally linear embedding: a point as a weighted sum of its nearest exemplars.

Y.-C. Wu, H.-T. Hwang, S.-S. Wang, C.-C. Hsu, Y. Tsao and H.-M. Wang, "A post-filtering approach
based on locally linear embedding difference compensation for speech enhancement".

Queries are `(query, feature)`, and a neighbourhood is `(query, neighbour, feature)`.
"""

import torch
from torch import Tensor

SEARCH_BLOCK = 2**20  # distances held at once on a CPU; 64 times as many on a GPU
LEAST_ROWS = 128  # fewer would spend the time on reading the exemplars
LEAST_LOADING = 1e-4  # for a query that lies on its neighbours


@torch.no_grad()
def nearest(queries: Tensor, exemplars: Tensor, count: int) -> Tensor:
    """The indices of each query's nearest exemplars, `(query, count)`, found in blocks."""
    rows = max(LEAST_ROWS, SEARCH_BLOCK * (1 if queries.is_cpu else 64) // len(exemplars))
    closeness = exemplars.square().sum(1) / -2
    blocks = (torch.addmm(closeness, block, exemplars.T) for block in queries.split(rows))
    return torch.cat([scores.topk(count, sorted=False).indices for scores in blocks])


def embedding_weights(queries: Tensor, neighbourhood: Tensor, ridge: Tensor | float) -> Tensor:
    """Weights `(query, neighbour)` that sum to 1 and minimise `‖x - Σ w_k n_k‖² + r ‖w‖²`, where
    `r` is `ridge` times the mean squared distance to the neighbours."""
    offsets = neighbourhood - queries[:, None]
    gram = (offsets @ offsets.mT).to(queries.dtype)
    loading = ridge * gram.diagonal(dim1=1, dim2=2).mean(1) + LEAST_LOADING
    identity = torch.eye(gram.shape[1], dtype=gram.dtype, device=gram.device)
    loaded = gram + loading[:, None, None] * identity
    weights = torch.linalg.solve_ex(loaded, torch.ones_like(gram[..., 0])).result
    return weights / weights.sum(1, keepdim=True)
